// Writes variables, or gradients, under their stored names. Each element is written by one of the
// devices that hold it, and no thread holds a whole tensor.
#pragma once

#include <cstdint>

#include "runtime/base/files/atomic_file.h"
#include "runtime/base/program.h"
#include "runtime/base/safetensors/layout.h"
#include "runtime/base/tensors/stored.h"
#include "runtime/engine/device/device.h"

namespace meshc::runtime {

class VariableWriter {
 public:
  VariableWriter(const Program& program, Contents contents);

  const SafetensorsLayout& layout() const { return layout_; }

  /// The file is whole once every device has made this call. Returns the checksum of the elements
  /// written, and throws on one that is not finite.
  uint64_t write_share(const AtomicFile& file, int rank, Device& device, World& world) const;

 private:
  const Program* program_;
  Contents contents_;
  SafetensorsLayout layout_;
};

}  // namespace meshc::runtime
