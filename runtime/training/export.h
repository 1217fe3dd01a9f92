// The file of --save, where it is more than the trained variables as the devices hold them.
#pragma once

#include <memory>
#include <string>

#include "runtime/base/files/atomic_file.h"
#include "runtime/engine/weights/given_weights.h"
#include "runtime/training/options.h"

namespace meshc::runtime {

/// Where --save puts the tensors.
std::string saved_weights_path(const Program& program, const Options& options);

inline bool needs_export(const Program& program, const Options& options) {
  return program.has_base() || options.save_precision != Type::f32;
}

/// One process makes an adapter, or whole weights, of the file `trained`. Base parameters come from
/// `given`, which may be null, and so lose no bit to the build's precision.
std::unique_ptr<AtomicFile> export_weights(const Program& program, const Options& options,
                                           const std::string& trained, const GivenWeights* given,
                                           World& world);

}  // namespace meshc::runtime
