// A generated program lists its variables as constant data. Were it to construct each in code, the
// C++ compiler's time and memory would grow with the square of their number.
#pragma once

#include <initializer_list>
#include <span>

#include "runtime/program.h"

namespace meshc::runtime {

/// These have the fields of `Dimension` and `Variable`.
struct DimensionRow {
  const char* name;
  int64_t size, local_size;
  std::initializer_list<int> axes;
  int64_t rounds;
};

struct VariableRow {
  const char* name;
  std::initializer_list<DimensionRow> shape;
  bool stacked;
  std::initializer_list<int64_t> stored_shape;
  Initializer initializer;
  bool is_parameter;
  int64_t offset, gradient_offset;
};

void add_variables(Program& program, std::span<const VariableRow> rows);

}  // namespace meshc::runtime
