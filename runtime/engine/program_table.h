// A generated program lists its tensors as constant data. Constructing each in code would take most
// of a small program's build, and grow with the square of their number.
#pragma once

#include <initializer_list>
#include <span>

#include "runtime/base/program.h"

namespace meshc::runtime {

// Each has the fields of the struct that it is named after.

struct DimensionRow {
  const char* name = "";
  int64_t size, local_size;
  std::initializer_list<int> axes;
  int64_t rounds = 1;
};

struct VariableRow {
  const char* name = "";
  Variable::Kind kind;
  std::initializer_list<DimensionRow> shape;
  bool stacked;
  std::initializer_list<int64_t> stored_shape;
  Initializer initializer;
  int64_t offset, gradient_offset;
  Type type;
  bool itemized, is_base, is_fresh, is_copy;
  std::initializer_list<int64_t> frozen_items;
  int64_t gradient_rows, gradient_ids_offset;
};

struct InputRow {
  const char* name = "";
  Type type;
  std::initializer_list<DimensionRow> shape;
  int example_rank;
  const char* indexed_name = "";
  int64_t indexed_size;
  bool is_label;
  const char* repeats = "";
  int64_t offset;
  const char* limited_by = "";
  int64_t most_labels;
  Role role;
};

struct OutputRow {
  Output::Kind kind;
  const char* name = "";
  Type type;
  std::initializer_list<DimensionRow> shape;
  int64_t offset;
  Better better;
  std::initializer_list<const char*> inputs;
};

struct FunctionRow {
  const char* name = "";
  std::initializer_list<InputRow> inputs;
  std::initializer_list<OutputRow> outputs;
  std::initializer_list<Statistic> statistics;
  const char* mixes_rows_at = "";
};

/// Of a pipeline's chunk of `size` layers, if `left` are still to run.
constexpr int64_t layers_in_chunk(int64_t left, int64_t size) {
  return left < 0 ? 0 : left < size ? left : size;
}

void add_variables(Program& program, std::span<const VariableRow> rows);
void add_function(Program& program, const FunctionRow& row);

/// The process's one program, as `describe` fills it in.
const Program& described(void (*describe)(Program&));

}  // namespace meshc::runtime
