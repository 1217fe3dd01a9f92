// Writes the parameters, or their gradients, under their stored names. Each device writes its own
// slices, so no thread holds a whole tensor.
#pragma once

#include <cstdint>

#include "runtime/device.h"
#include "runtime/files/atomic_file.h"
#include "runtime/program.h"
#include "runtime/safetensors/writer.h"

namespace meshc::runtime {

class ParameterWriter {
 public:
  /// `place` is `&Variable::offset` or `&Variable::gradient_offset`.
  ParameterWriter(const Program& program, int64_t Variable::* place, const AtomicFile& file);

  /// The file is whole once every device has made this call. Throws on a value that is not finite.
  void write_share(int rank, Device& device) const;

 private:
  const Program* program_;
  int64_t Variable::* place_;
  SafetensorsWriter writer_;
};

}  // namespace meshc::runtime
