// What a graph does with integers: which ids an input may hold, and how far positions reach.
#pragma once

#include <optional>

#include "tools/import/graph/graph.h"

namespace meshc::importer {

struct IdRange {
  /// The node, and its letter, that the ids index. Null if they index nothing.
  const Node* user = nullptr;
  Letter letter = -1;
  bool are_labels = false;
  /// Others that the graph replaces before they index anything. There are none if low > high.
  double low = INT32_MAX, high = -INT32_MAX;
};
IdRange range_of(const Node& input, const Users& users);

/// The input that `ids` are, if they have only been moved or replaced on the way. Otherwise null.
const Node* input_behind(const Term& ids);

/// The largest of some integers is the size of `extent` - 1 + `offset`.
struct Reach {
  Extent extent;
  double offset;
};
std::optional<Reach> reach_of(const Term& ids, int depth = 8);

/// A model whose logits at each position choose the next of its tokens.
struct NextToken {
  const Node* tokens;
  /// The node whose first operand the logits are.
  const Node* reader;
  /// Null unless the loss shifts an input of their own.
  const Node* labels;
};
std::optional<NextToken> next_token_model(const Graph& graph, const std::vector<const Node*>& nodes,
                                          const Users& users);

}  // namespace meshc::importer
