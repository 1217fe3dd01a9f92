#include "tools/import/print/names.h"

#include <fmt/format.h>

#include <algorithm>

#include "tools/import/print/text.h"

namespace meshc::importer {
namespace {

/// The letter that `letter` becomes, where meshc's op keeps a dimension's name as its size changes.
Letter successor(const Node& node, Letter letter) {
  const size_t i = std::ranges::find(node.consumed, letter) - node.consumed.begin();
  if (i == node.consumed.size()) return letter;
  if (node.op == Op::slice || node.op == Op::pad || node.op == Op::concat) return node.produced[0];
  const bool is_conv_layer = node.op == Op::layer && node.name.find("conv") != std::string::npos;
  const bool slides = node.op == Op::conv || node.op == Op::pool || is_conv_layer;
  return slides && i < Sliding::of(node).taps.size() ? node.produced[i] : letter;
}

std::string name_from_origin(const Node& node, Letter letter) {
  if (node.op == Op::input) {
    const int64_t axis = std::ranges::find(node.produced, letter) - node.produced.begin();
    return as_word(node.name) +
           (axis + 1 == std::ssize(node.produced) ? "_features" : fmt::format("_axis_{}", axis));
  }
  const std::string& path = node.stored.empty() ? node.origin->module : node.stored;
  if (path.empty()) return "axis";
  const bool is_output = node.op == Op::layer && !has(node.consumed, letter);
  return last_word(path) + (is_output ? "_out" : node.op == Op::layer ? "_in" : "_axis");
}

}  // namespace

Names::Names(const Graph& graph, const std::vector<const Node*>& all, const Roles& roles)
    : graph_(graph) {
  std::vector<const Node*> nodes;
  std::ranges::copy_if(all, std::back_inserter(nodes), [](const Node* node) {
    return !is_written_in_place(*node) && node->op != Op::stack;
  });
  // Inputs share their names, and the keys of all attentions one that no sequence has.
  std::map<Extent, size_t> inputs;
  std::optional<size_t> keys;
  for (const Node* node : nodes) {
    add_sets(*node);
    for (const Letter letter : node->op == Op::input ? node->produced : Letters())
      merge(inputs.try_emplace(graph.extent(letter), set_of(*node, letter)).first->second,
            set_of(*node, letter));
    if (node->op == Op::attention)
      merge(*(keys = keys.value_or(set_of(*node, node->consumed[1]))),
            set_of(*node, node->consumed[1]));
  }
  // It costs less to rename what a weight multiplies than the weight.
  for (const bool only_weights : {true, false}) {
    for (const Node* node : nodes) tie_operands(*node, only_weights);
  }
  owners_["layers"] = SIZE_MAX;
  for (const bool only_inputs : {true, false}) {
    for (const Node* node : nodes) {
      if (only_inputs && node->op != Op::input) continue;
      for (const Letter letter : node->all_letters()) name(*node, letter, roles);
    }
    if (only_inputs && keys && sets_[find(*keys)].name.empty()) claim(find(*keys), "memory_length");
  }
}

const std::string* Names::of(Extent extent) const {
  const auto found = firsts_.find(extent);
  return found == firsts_.end() ? nullptr : &found->second;
}

size_t Names::find(size_t set) const {
  while (sets_[set].parent != set) set = sets_[set].parent = sets_[sets_[set].parent].parent;
  return set;
}

bool Names::merge(size_t a, size_t b) {
  a = find(a), b = find(b);
  if (a == b) return true;
  if (sets_[a].nodes.size() < sets_[b].nodes.size()) std::swap(a, b);
  Set &large = sets_[a], &small = sets_[b];
  if (std::ranges::any_of(small.nodes, [&](size_t node) { return large.nodes.contains(node); }))
    return false;
  large.nodes.merge(small.nodes);
  large.extents.insert(large.extents.end(), small.extents.begin(), small.extents.end());
  if (large.name.empty()) large.name = small.name;
  small.parent = a;
  return true;
}

void Names::add_sets(const Node& node) {
  for (const Letter letter : node.all_letters()) {
    const auto [slot, is_new] =
        slots_.try_emplace({node.id, successor(node, letter)}, sets_.size());
    if (is_new) sets_.push_back({sets_.size(), {node.id}});
    sets_[slot->second].extents.push_back(graph_.extent(letter));
    slots_[{node.id, letter}] = slot->second;
  }
}

void Names::tie_operands(const Node& node, bool only_weights) {
  std::vector<Term> operands = node.operands;
  // So a residual stream keeps its names, and what is added to it takes them.
  if (node.op == Op::pointwise)
    std::ranges::stable_sort(operands, {}, [](const Term& x) { return x->id; });
  for (const Term& operand : operands) {
    if (is_written_in_place(*operand.node) || (only_weights && !operand.is(Op::parameter)))
      continue;
    const Letters results = operand->results();
    for (size_t i = 0; i < results.size(); ++i)
      merge(set_of(*operand.node, results[i]), set_of(node, operand.letters[i]));
  }
}

bool Names::claim(size_t set, const std::string& name) {
  const auto [owner, is_new] = owners_.try_emplace(name, set);
  if (!is_new && (owner->second == SIZE_MAX || !merge(owner->second, set))) return false;
  sets_[find(set)].name = name;
  return true;
}

void Names::name(const Node& node, Letter letter, const Roles& roles) {
  const size_t set = set_of(node, letter);
  if (sets_[set].name.empty()) {
    std::vector<Extent> extents{graph_.extent(letter)};
    extents.insert(extents.end(), sets_[set].extents.begin(), sets_[set].extents.end());
    const auto cast =
        std::ranges::find_if(extents, [&](Extent extent) { return roles.contains(extent); });
    if (cast == extents.end() || !claim(set, roles.at(*cast))) {
      const bool is_twin = cast != extents.end() && node.op != Op::layer;
      const std::string stem =
          is_twin ? "other_" + roles.at(*cast) : name_from_origin(node, letter);
      std::string own = stem;
      while (owners_.contains(own)) own = fmt::format("{}_{}", stem, ++counts_[stem] + 1);
      claim(set, own);
    }
  }
  firsts_.try_emplace(graph_.extent(letter), of(node, letter));
}

}  // namespace meshc::importer
