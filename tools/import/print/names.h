// Names every letter. Letters that an operand ties get one name, unless that would then be twice in
// some call. The operand is renamed instead.
#pragma once

#include "tools/import/print/roles.h"

namespace meshc::importer {

/// They are written out wherever they are read, with the reader's own names.
inline bool is_written_in_place(const Node& node) {
  return node.op == Op::literal || node.op == Op::size || node.op == Op::iota ||
         node.op == Op::layer_index;
}

class Names {
 public:
  Names(const Graph& graph, const std::vector<const Node*>& all, const Roles& roles);

  const std::string& of(const Node& node, Letter letter) const {
    return sets_[find(slots_.at({node.id, letter}))].name;
  }
  /// The first that the extent has, or null.
  const std::string* of(Extent extent) const;
  bool has(const std::string& name) const { return owners_.contains(name); }

 private:
  struct Set {
    mutable size_t parent;
    /// The calls that have it.
    std::set<size_t> nodes;
    std::vector<Extent> extents;
    std::string name;
  };
  size_t find(size_t set) const;
  size_t set_of(const Node& node, Letter letter) const {
    return find(slots_.at({node.id, letter}));
  }
  bool merge(size_t a, size_t b);
  void add_sets(const Node& node);
  void tie_operands(const Node& node, bool only_weights);
  bool claim(size_t set, const std::string& name);
  void name(const Node& node, Letter letter, const Roles& roles);

  const Graph& graph_;
  std::vector<Set> sets_;
  std::map<std::pair<size_t, Letter>, size_t> slots_;
  std::map<std::string, size_t> owners_;
  std::map<std::string, int> counts_;
  std::map<Extent, std::string> firsts_;
};

}  // namespace meshc::importer
