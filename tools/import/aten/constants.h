// Finds formulas for buffers, so that a model's code holds them and later passes see through them.
#pragma once

#include "tools/import/aten/array.h"

namespace meshc::importer {

/// The term along `axes` that has these values, if they are all alike, an arithmetic or a geometric
/// series, or a band of a matrix. Values that are all alike may be learned yet, unless `is_fixed`.
std::optional<Term> closed_form(Graph& graph, const std::vector<float>& values, const Letters& axes,
                                Type type, bool is_fixed);

}  // namespace meshc::importer
