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
    program.variables.push_back({row.name, row.kind, shape_from(row.shape), row.stacked,
                                 row.stored_shape, row.initializer, row.offset, row.gradient_offset,
                                 row.type, row.itemized, row.is_base, row.is_fresh, row.is_copy,
                                 row.frozen_items, row.gradient_rows, row.gradient_ids_offset});
  }
}

void add_function(Program& program, const FunctionRow& row) {
  Function& function = program.functions.emplace_back(
      Function{.name = row.name, .statistics = row.statistics, .mixes_rows_at = row.mixes_rows_at});
  for (const InputRow& in : row.inputs) {
    function.inputs.push_back({in.name, in.type, shape_from(in.shape), in.example_rank,
                               in.indexed_name, in.indexed_size, in.is_label, in.repeats, in.offset,
                               in.limited_by, in.most_labels, in.role});
  }
  for (const OutputRow& out : row.outputs) {
    function.outputs.push_back({out.kind, out.name, out.type, shape_from(out.shape), out.offset,
                                out.better,
                                std::vector<std::string>(out.inputs.begin(), out.inputs.end())});
  }
}

const Program& described(void (*describe)(Program&)) {
  static const Program program = [&] {
    Program filled{};
    describe(filled);
    return filled;
  }();
  return program;
}

}  // namespace meshc::runtime
