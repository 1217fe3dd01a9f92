#include "runtime/engine/program_table.h"

namespace meshc::runtime {
namespace {

Shape shape_from(std::initializer_list<DimensionRow> rows) {
  Shape shape;
  for (const DimensionRow& dim : rows) {
    shape.push_back({dim.name, dim.size, dim.local_size, dim.axes, dim.rounds});
  }
  return shape;
}

}  // namespace

void add_variables(Program& program, std::span<const VariableRow> rows) {
  for (const VariableRow& row : rows) {
    program.variables.push_back({row.name, shape_from(row.shape), row.stacked, row.stored_shape,
                                 row.initializer, row.is_parameter, row.offset,
                                 row.gradient_offset});
  }
}

void add_input(std::vector<Input>& inputs, const InputRow& row) {
  inputs.push_back({row.name, row.type, shape_from(row.shape), row.example_rank, row.indexed_name,
                    row.indexed_size, row.is_label, row.repeats, row.offset, row.limited_by,
                    row.most_labels, row.role});
}

void add_prediction(Evaluation& evaluation, const PredictionRow& row) {
  evaluation.predictions.push_back(
      {row.name, row.type, shape_from(row.shape), row.offset,
       std::vector<std::string>(row.inputs.begin(), row.inputs.end())});
}

const Program& described(void (*describe)(Program&)) {
  static Program program;
  describe(program);
  return program;
}

}  // namespace meshc::runtime
