// One published checkpoint.
#pragma once

#include <array>
#include <string>

#include "runtime/base/tensors/stored.h"
#include "runtime/client/checkpoints/manifest.h"
#include "runtime/engine/device/device.h"

namespace meshc::runtime {

struct TensorFile {
  const char* name;
  Contents contents;
};

/// The first, with config.json, makes a checkpoint a folder for --init.
inline constexpr std::array kTensorFiles{
    TensorFile{kWeightsFile, Contents::parameters},
    TensorFile{"optimizer.safetensors", Contents::optimizer_state}};

/// What two programs have in common if they can continue each other's work: no mesh, padding or
/// precision is among it.
Facts model_facts(const Program& program);

class Checkpoint {
 public:
  /// All processes call this, and throw alike: a `Refusal` if it is of another model, and else an
  /// `Error` if its manifest is damaged. A program that does not train takes only weights, and
  /// checks them as it would those of --init.
  Checkpoint(std::string path, const Program& program, World& world);

  const std::string& path() const { return path_; }
  const Manifest& manifest() const { return manifest_; }

  /// All processes call this, and all throw if a file is damaged. Together they read each once.
  void verify(int threads) const;

  /// Reads one device's slices of all variables, and nothing else.
  void restore(int rank, Device& device) const;

 private:
  std::string path_;
  const Program* program_;
  World* world_;
  Manifest manifest_;
};

}  // namespace meshc::runtime
