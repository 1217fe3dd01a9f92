#include "runtime/variable_table.h"

namespace meshc::runtime {

void add_variables(Program& program, std::span<const VariableRow> rows) {
  for (const VariableRow& row : rows) {
    Shape shape;
    for (const DimensionRow& dim : row.shape) {
      shape.push_back({dim.name, dim.size, dim.local_size, dim.axes, dim.rounds});
    }
    program.variables.push_back({row.name, shape, row.stacked, row.stored_shape, row.initializer,
                                 row.is_parameter, row.offset, row.gradient_offset});
  }
}

}  // namespace meshc::runtime
