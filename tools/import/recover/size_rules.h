// Where each size comes from, and which sizes `--set` must not change.
#pragma once

#include <set>

#include "tools/import/graph/graph.h"

namespace meshc::importer {

class SizeRules {
 public:
  /// The graph must still have its parameters, not layers in their place.
  explicit SizeRules(const Graph& graph);

  bool is_of_input(Extent extent) const { return inputs_.contains(extent); }
  bool is_of_weights(Extent extent) const { return weights_.contains(extent); }
  /// Null unless it follows from others by a slice, a convolution or the like.
  const Formula* formula(Extent extent) const;
  /// Where a constant may have been computed from it, or null.
  const Origin* pin(Extent extent) const;

 private:
  void resolve_definitions();
  bool is_multiple(int64_t count, int64_t size) const;
  /// A number that is no factor is added or compared.
  bool may_come_from(double number, bool is_factor, Extent extent) const;
  void pin_by_literals(const std::vector<const Node*>& nodes);
  void pin_by_loose_extents(const std::vector<const Node*>& nodes);
  void pin_by_batch_use(const std::vector<const Node*>& nodes);
  void add_pin(Extent extent, const Origin* origin);

  const Graph& graph_;
  std::set<Extent> inputs_, weights_;
  std::set<int64_t> sizes_{1};
  std::map<Extent, Formula> formulas_;
  std::map<Extent, const Origin*> pins_;
};

}  // namespace meshc::importer
