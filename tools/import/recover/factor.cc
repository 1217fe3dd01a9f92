#include <algorithm>

#include "tools/import/recover/passes.h"

namespace meshc::importer {
namespace {

/// The letters that meshc's op takes as one dimension each.
Letters whole_letters(const Graph& graph, const Call& call) {
  const auto first = [&](size_t count) {
    return Letters(call.consumed.begin(), call.consumed.begin() + count);
  };
  switch (call.op) {
    case Op::iota:
    case Op::parameter:
    case Op::random:
    case Op::dropout:
    case Op::product:
    case Op::reshape:
      return {};
    case Op::reduce:
      return call.name == "argmax" ? call.consumed : Letters();
    case Op::along:
      return call.name.ends_with("softmax") ? Letters() : call.consumed;
    case Op::routed:
    case Op::cross_entropy:
    case Op::layer:
      return first(1);
    case Op::conv:
      return united(first(2 * call.produced.size()), call.produced);
    case Op::output: {
      // Predictions are written example by example.
      Letters letters = call.consumed;
      std::erase_if(letters, [&](Letter l) {
        return has(graph.extents.factors(graph.extent(l)), graph.batch());
      });
      return letters;
    }
    default:
      return united(call.consumed, call.produced);
  }
}

class Factorer {
 public:
  explicit Factorer(Graph& graph) : graph_(graph) {
    graph.forget();
    for (const Node* node : graph.live()) {
      graph.origin = node->origin;
      parts_.clear();
      for (const Letter letter : node->all_letters()) {
        const std::vector<Extent> factors = graph.extents.factors(graph.extent(letter));
        for (const Extent extent : factors)
          parts_[letter].push_back(factors.size() == 1 ? letter : graph.letter_of(extent));
      }
      values_[node] = {factored(*node), expand(node->results())};
    }
    for (const Node*& root : graph.roots) root = values_.at(root).first.node;
  }

 private:
  Letters expand(const Letters& letters, const Letters& kept = {}) const {
    Letters all;
    for (const Letter letter : letters) {
      const Letters own = has(kept, letter) ? Letters{letter} : parts_.at(letter);
      all.insert(all.end(), own.begin(), own.end());
    }
    return all;
  }

  Term factored(Call call) {
    const Letters whole = whole_letters(graph_, call);
    for (Term& operand : call.operands) {
      const auto& [value, letters] = values_.at(operand.node);
      const Letters own = operand.letters;
      operand = value.relabelled(letters, expand(own));
      for (const Letter letter : own) {
        if (has(whole, letter)) operand = reshape(operand, parts_.at(letter), {letter});
      }
    }
    if (call.op == Op::reshape)
      return reshape(call.operands[0], expand(call.consumed), expand(call.produced));
    if (call.op == Op::iota) {
      Term position = literal(graph_, 0, Type::i32);
      for (const Letter part : expand(call.produced))
        position = position.is_literal(0) ? iota(graph_, part)
                                          : position * size_of(graph_, part) + iota(graph_, part);
      return position;
    }
    if (call.op == Op::parameter) {
      auto letter = call.produced.begin();
      for (double& count : call.numbers)
        count = count == 0 ? 0 : static_cast<double>(parts_.at(*letter++).size());
    }
    const Letters produced = call.produced;
    call.consumed = expand(call.consumed, whole);
    call.produced = expand(produced, whole);
    Term result = graph_.make(std::move(call));
    for (const Letter letter : produced) {
      if (has(whole, letter)) result = reshape(result, {letter}, parts_.at(letter));
    }
    return result;
  }

  Graph& graph_;
  std::map<Letter, Letters> parts_;
  /// Each old node's new value, and the letters of its results' factors.
  std::unordered_map<const Node*, std::pair<Term, Letters>> values_;
};

}  // namespace

void find_batch(Graph& graph) {
  std::set<Extent> others;
  std::vector<const Node*> inputs;
  for (const Node* node : graph.live()) {
    if (node->op == Op::input && !node->produced.empty()) inputs.push_back(node);
    if (node->op != Op::attention && node->op != Op::recurrence && node->op != Op::parameter)
      continue;
    for (const Letter letter : united(node->consumed, node->produced))
      others.insert(graph.extent(letter));
  }
  const auto first_free = [&](const Node* input) {
    const auto found = std::ranges::find_if(
        input->produced, [&](Letter l) { return !others.contains(graph.extent(l)); });
    return found == input->produced.end() ? std::nullopt : std::optional(*found);
  };
  if (inputs.empty()) return;
  const Letter batch = first_free(inputs[0]).value_or(inputs[0]->produced[0]);
  // Nothing need tie two inputs' examples together, as when each has a loss of its own.
  for (const Node* input : inputs) {
    const bool has_batch = std::ranges::any_of(
        input->produced, [&](Letter l) { return graph.extent(l) == graph.extent(batch); });
    if (const auto own = first_free(input);
        !has_batch && own && graph.size(*own) == graph.size(batch))
      graph.extents.join(graph.extent(*own), graph.extent(batch));
  }
  graph.set_batch(batch);
}

void factor(Graph& graph) {
  graph.extents.factor();
  Factorer{graph};
}

std::set<Extent> input_extents(const Graph& graph) {
  std::set<Extent> extents;
  for (const Node* node : graph.live()) {
    for (const Letter letter : node->op == Op::input ? node->produced : Letters())
      extents.insert(graph.extent(letter));
  }
  return extents;
}

bool try_to_join(Graph& graph, Letter a, Letter b) {
  if (graph.size(a) == graph.size(b)) graph.extents.join(graph.extent(a), graph.extent(b));
  return graph.extent(a) == graph.extent(b);
}

const Node* stored_behind(const Term& x) {
  const Term& inner = x.is(Op::pointwise, "stop_gradient") ? x->operands[0] : x;
  return inner.is(Op::parameter) || inner.is(Op::state) ? inner.node : nullptr;
}

}  // namespace meshc::importer
