#include <algorithm>

#include "tools/import/recover/blocks.h"
#include "tools/import/recover/passes.h"

namespace meshc::importer {
namespace {

/// True in just these layers, which are in order.
Term is_among(const Term& layer, const Sizes& chosen, int64_t layers) {
  const int64_t period = chosen.size() > 1 ? chosen[1] - chosen[0] : 0;
  bool is_periodic = chosen[0] < period && chosen.back() + period >= layers;
  Term any = literal(layer.graph(), 0, Type::boolean);
  for (int64_t i = 0; i < std::ssize(chosen); ++i) {
    is_periodic = is_periodic && chosen[i] == chosen[0] + (i * period);
    any = pointwise("||", {any, pointwise("==", {layer, chosen[i]})});
  }
  return is_periodic ? pointwise("==", {pointwise("%", {layer, period}), chosen[0]}) : any;
}

class Roller {
 public:
  Roller(Graph& graph, const Family& family, const Blocks& blocks)
      : graph_(graph), family_(family), blocks_(blocks), serial_(graph.next_serial()) {}

  void roll() {
    std::set<const Node*> inside;
    for (const auto& layer : blocks_.nodes) inside.insert(layer.begin(), layer.end());
    const std::vector<const Node*> nodes = graph_.live();
    graph_.forget();
    for (const Node* node : nodes) {
      if (node == blocks_.nodes.back().back()) make_stack();
      if (inside.contains(node)) continue;
      Call call = static_cast<const Call&>(*node);
      for (Term& operand : call.operands) operand = remade(operand);
      graph_.origin = node->origin;
      values_[node] = graph_.make(std::move(call));
    }
    for (const Node*& root : graph_.roots) root = values_.at(root).node;
  }

 private:
  Term remade(const Term& old) const {
    return values_.at(old.node).relabelled(old->results(), old.letters);
  }

  /// The term that most layers read, unless the layer's number says otherwise.
  Term by_layer(const std::vector<Term>& read) {
    std::vector<std::pair<Term, Sizes>> choices;
    for (int64_t layer = 0; layer < family_.layers; ++layer) {
      auto choice = std::ranges::find(choices, read[layer], &std::pair<Term, Sizes>::first);
      if (choice == choices.end()) choice = choices.insert(choice, {read[layer], {}});
      choice->second.push_back(layer);
    }
    std::ranges::stable_sort(choices, std::greater(),
                             [](const auto& choice) { return choice.second.size(); });
    Term result = choices[0].first;
    for (size_t i = 1; i < choices.size(); ++i) {
      const Term layer = graph_.make({.op = Op::layer_index, .type = Type::i32, .serial = serial_});
      result = where(is_among(layer, choices[i].second, family_.layers), choices[i].first, result);
      layers_differ_ = true;
    }
    return result;
  }

  Term operand_of(const Node& node, size_t position, size_t i) {
    if (const auto slot = blocks_.handed_on.find({position, i}); slot != blocks_.handed_on.end()) {
      const auto& [source, term] = slot->second;
      return carried_.at(source).relabelled(term->results(), term.letters);
    }
    const auto slot = blocks_.captured.find({position, i});
    if (slot == blocks_.captured.end()) return remade(node.operands[i]);
    std::vector<Term> read;
    for (const Term& term : slot->second) {
      const bool lacks_window = node.op == Op::attention &&
                                term.is_literal(Attention::kUnlimited) &&
                                std::ranges::count(slot->second, term) < family_.layers;
      read.push_back(lacks_window ? size_of(graph_, node.consumed[0]) : remade(term));
    }
    return by_layer(read);
  }

  void make_stack() {
    const std::vector<const Node*>& block = blocks_.nodes[0];
    for (const auto& [position, start] : blocks_.carried) {
      const Letters letters = block[position]->results();
      const Term first = start.is(Op::literal) ? start : remade(start);
      carried_[position] = graph_.make({Op::carried,
                                        start->type,
                                        {first},
                                        letters,
                                        letters,
                                        "",
                                        {static_cast<double>(carried_.size())},
                                        "",
                                        serial_});
    }
    for (size_t position = 0; position < block.size(); ++position) {
      const Node& node = *block[position];
      graph_.origin = node.origin;
      Call call = static_cast<const Call&>(node);
      for (size_t i = 0; i < call.operands.size(); ++i)
        call.operands[i] = operand_of(node, position, i);
      call.stored = family_.locate(node.stored).second;
      values_[&node] = graph_.make(std::move(call));
    }
    Call stack{.op = Op::stack, .type = Type::f32, .name = family_.prefixes[0], .serial = serial_};
    stack.numbers = {static_cast<double>(family_.layers), layers_differ_ ? 1.0 : 0.0};
    for (const auto& [position, start] : carried_) {
      stack.operands.push_back(graph_.make({Op::yield,
                                            start->type,
                                            {start, values_.at(block[position])},
                                            start.letters,
                                            start.letters}));
      stack.consumed = united(stack.consumed, start.letters);
    }
    const Term whole = graph_.make(stack);
    size_t i = 0;
    for (const auto& [position, start] : carried_) {
      const Node* last = blocks_.nodes.back()[position];
      const Term result = graph_.make({Op::stacked,
                                       start->type,
                                       {whole, stack.operands[i]},
                                       {},
                                       {},
                                       "",
                                       {static_cast<double>(i)}});
      values_[last] = result.relabelled(blocks_.results.back()[position], last->results());
      ++i;
    }
  }

  Graph& graph_;
  const Family& family_;
  const Blocks& blocks_;
  int serial_;
  bool layers_differ_ = false;
  std::unordered_map<const Node*, Term> values_;
  std::map<size_t, Term> carried_;
};

}  // namespace

std::vector<ModuleList> roll_stacks(Graph& graph) {
  std::vector<ModuleList> lists;
  std::vector<std::string> rolled;
  for (const Family& family : families_of(graph)) {
    const std::string& prefix = family.prefixes[0];
    if (std::ranges::any_of(rolled,
                            [&](const std::string& outer) { return prefix.starts_with(outer); }))
      continue;
    const std::optional<Blocks> blocks = find_blocks(graph, family);
    if (blocks) {
      Roller(graph, family, *blocks).roll();
      rolled.insert(rolled.end(), family.prefixes.begin(), family.prefixes.end());
    }
    if (blocks || family.prefixes.size() == 1)
      lists.push_back({prefix + "{}", family.layers, blocks.has_value()});
  }
  return lists;
}

}  // namespace meshc::importer
