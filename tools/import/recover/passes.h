// The passes that find a model's structure again. They are listed in the order in which they run.
#pragma once

#include <set>

#include "tools/import/graph/arithmetic.h"

namespace meshc::importer {

/// Turns a product of rows that are sorted by expert, and then put back, into a routed one.
void recover_routing(Graph& graph);

/// Sets the batch to the first axis of the first input that is no sequence and that no parameter
/// has.
void find_batch(Graph& graph);

/// Gives each factor of a reshaped axis a letter, so that reshapes go away. One remains where sizes
/// do not factor, and around an op that needs its dimension whole.
void factor(Graph& graph);

/// Works out arithmetic on positions, so that masks come down to comparisons, and finds shifts.
void simplify(Graph& graph);

/// GELU, dropout and rotary positions, where they are written out.
void recover_functions(Graph& graph);

/// Attention that is written out, and the masks and windows in any attention's bias.
void recover_attention(Graph& graph);

struct ModuleList {
  std::string name;
  int64_t layers;
  bool is_stacked;
};
/// Rolls lists of modules into stacks, where the graph shows that they compute alike.
std::vector<ModuleList> roll_stacks(Graph& graph);

/// Replaces parameters and their use by a layer that declares the same, unless they are `tied`.
void recover_layers(Graph& graph, const std::set<std::string>& tied);

/// Of the axes of inputs.
std::set<Extent> input_extents(const Graph& graph);
/// Joins them, unless either has factors.
bool try_to_join(Graph& graph, Letter a, Letter b);
/// The parameter or state that `x` is, frozen or not, or null.
const Node* stored_behind(const Term& x);

}  // namespace meshc::importer
