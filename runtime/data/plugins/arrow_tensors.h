// Columns of Arrow's fixed-shape tensors, which are stored as flat lists.
#pragma once

#include <arrow/extension/fixed_shape_tensor.h>

#include <algorithm>

#include "runtime/data/formats/table.h"

namespace meshc::runtime {

/// Null for any other type.
inline const arrow::extension::FixedShapeTensorType* as_tensor_type(const arrow::DataType& type) {
  return dynamic_cast<const arrow::extension::FixedShapeTensorType*>(&type);
}

inline void note_tensor_shape(const arrow::DataType& type, Column& column) {
  const auto* tensors = as_tensor_type(type);
  if (tensors == nullptr) return;
  column.tensor_shape = tensors->shape();
  if (std::ranges::is_sorted(tensors->permutation())) return;
  column.kind = Column::Kind::other;
  column.holds = "tensors whose axes are permuted";
}

}  // namespace meshc::runtime
