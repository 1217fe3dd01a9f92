// Proves that the layers of a list of modules compute alike. Names only suggest which nodes to try.
#pragma once

#include <set>

#include "tools/import/graph/arithmetic.h"

namespace meshc::importer {

/// Lists of modules that a loop may run side by side, such as "model.layers.".
struct Family {
  std::vector<std::string> prefixes;
  int64_t layers = 0;
  /// The stored names that every layer has, with "{}" for its number.
  std::set<std::string> patterns;

  /// The layer that a stored name or a module lies in, or -1, and the name's pattern.
  std::pair<int64_t, std::string> locate(const std::string& name) const;
};

/// Outer ones first.
std::vector<Family> families_of(const Graph& graph);

/// The first layer's nodes stand for all.
struct Blocks {
  /// Of each layer, in one order.
  std::vector<std::vector<const Node*>> nodes;
  /// For each layer and node: the first layer's letters for its results.
  std::vector<std::vector<Letters>> results;
  /// For an operand from outside the block, by its node's position and its own: what each layer
  /// reads there, in the first layer's letters.
  std::map<std::pair<size_t, size_t>, std::vector<Term>> captured;
  /// The same for one that the layer before gives: that node's position, and the first layer's
  /// term.
  std::map<std::pair<size_t, size_t>, std::pair<size_t, Term>> handed_on;
  /// By position, all that leave a layer, and what the first layer gets in their place.
  std::map<size_t, Term> carried;
};

/// If they are found, the layers' extents have been joined.
std::optional<Blocks> find_blocks(Graph& graph, const Family& family);

}  // namespace meshc::importer
