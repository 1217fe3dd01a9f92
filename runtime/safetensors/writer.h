// Writes a safetensors file of f32 tensors piece by piece, so that nobody holds a whole one.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "runtime/files/atomic_file.h"

namespace meshc::runtime {

class SafetensorsWriter {
 public:
  /// Writes the header for tensors of these names and shapes.
  SafetensorsWriter(const AtomicFile& file,
                    const std::map<std::string, std::vector<int64_t>>& shapes);

  /// Sets `count` elements of a tensor from `first`: in any order, and from any thread.
  void write(const std::string& name, int64_t first, int64_t count, const float* values) const;

 private:
  const AtomicFile* file_;
  std::map<std::string, int64_t> offsets_;  ///< From `data_begin_`.
  int64_t data_begin_;
};

}  // namespace meshc::runtime
