#include "tools/import/print/ids.h"

#include <algorithm>
#include <set>

#include "tools/import/graph/arithmetic.h"

namespace meshc::importer {
namespace {

/// Whether the entries of that operand reach the result as they are.
bool hands_on(const Node& node, size_t operand) {
  switch (node.op) {
    case Op::select:
    case Op::slice:
    case Op::pad:
    case Op::concat:
    case Op::reshape:
      return true;
    case Op::gather:
      return operand == 0;
    case Op::along:
      return node.name == "shift" || node.name == "roll";
    default:
      return node.op == Op::pointwise && node.name == "where" && operand > 0;
  }
}

}  // namespace

IdRange range_of(const Node& input, const Users& users) {
  IdRange range;
  std::vector<std::pair<double, double>> replaced;
  const Graph& graph = *input.graph;
  bool is_scored = false, is_looked_up = false, may_be_no_label = false;
  const auto indexes = [&](const Node* user, Letter letter) {
    if (range.user == nullptr || graph.size(letter) < graph.size(range.letter))
      range.user = user, range.letter = letter;
  };
  std::set<const Node*> seen{&input};
  for (std::vector<const Node*> pending{&input}; !pending.empty();) {
    const Node* ids = pending.back();
    pending.pop_back();
    for (const Node* user : users.at(ids)) {
      for (size_t i = 0; i < user->operands.size(); ++i) {
        if (user->operands[i].node != ids) continue;
        const Term& other = user->operands[i == 0 ? user->operands.size() - 1 : 0];
        if (hands_on(*user, i)) {
          if (seen.insert(user).second) pending.push_back(user);
        } else if (user->op == Op::gather || user->op == Op::cross_entropy) {
          indexes(user, user->consumed[0]);
          (user->op == Op::gather ? is_looked_up : is_scored) = true;
        } else if (user->name == "==" && other.is(Op::iota) && !graph.is_batch(other.letters[0])) {
          indexes(user, other.letters[0]);
        } else if (user->op == Op::pointwise && other.is_literal(kNoLabel)) {
          may_be_no_label = true;
        } else if (other.is(Op::literal) &&
                   std::ranges::count(users.at(user), "where", &Node::name) > 0) {
          const double id = other->numbers[0];
          const bool is_one = user->name == "==" || user->name == "!=";
          replaced.emplace_back(is_one || id > 1 ? id : -INT32_MAX, is_one   ? id
                                                                    : id > 1 ? INT32_MAX
                                                                             : -1);
        }
      }
    }
  }
  if (range.user == nullptr && input.numbers[0] == 0) replaced = {{-INT32_MAX, INT32_MAX}};
  for (const auto& [low, high] : replaced) {
    if (low >= 0 && high < (range.user == nullptr ? 2 : graph.size(range.letter))) continue;
    range.low = std::min(range.low, low), range.high = std::max(range.high, high);
  }
  range.are_labels = may_be_no_label || (is_scored && !is_looked_up);
  return range;
}

const Node* input_behind(const Term& ids) {
  const Node* node = ids.node;
  while (node->op != Op::input) {
    const auto& operands = node->operands;
    size_t i = operands.size();
    while (i > 0 && (!hands_on(*node, i - 1) || operands[i - 1].is(Op::literal))) --i;
    if (i == 0) return nullptr;
    node = operands[i - 1].node;
  }
  return node;
}

std::optional<Reach> reach_of(const Term& ids, int depth) {
  if (ids.is(Op::iota)) return Reach{ids.graph().extent(ids.letters[0]), 0};
  // Positions are also counted as the running sum of a mask.
  if (ids.is(Op::along, "cumsum")) return Reach{ids.graph().extent(ids->consumed[0]), 1};
  const std::string& name = ids->name;
  if (depth == 0 || !ids.is(Op::pointwise) ||
      !std::set<std::string>{"+", "-", "*", "where", "cast"}.contains(name))
    return {};
  const std::vector<Term>& operands = ids->operands;
  for (size_t i = name == "where" ? 1 : 0; i < (name == "-" ? 1 : operands.size()); ++i) {
    std::optional<Reach> reach = reach_of(operands[i], depth - 1);
    if (!reach) continue;
    if (name == "where" || name == "cast") return reach;
    const Term& other = operands[1 - i];
    if (name == "*")
      return other.is(Op::input) || other.is(Op::pointwise, "cast") ? reach : std::nullopt;
    if (!other.is(Op::literal)) return {};
    reach->offset += (name == "-" ? -1 : 1) * other->numbers[0];
    return reach;
  }
  return {};
}

std::optional<NextToken> next_token_model(const Graph& graph, const std::vector<const Node*>& nodes,
                                          const Users& users) {
  const auto is_causal = [](const Node* node) {
    return node->op == Op::recurrence ? node->numbers[0] == 0
                                      : node->op != Op::attention || !node->name.empty();
  };
  const auto tokens = std::ranges::find_if(nodes, [&](const Node* node) {
    return node->op == Op::input && node->produced.size() == 2 &&
           graph.is_batch(node->produced[0]) &&
           std::ranges::any_of(users.at(node),
                               [](const Node* user) { return user->op == Op::gather; });
  });
  if (tokens == nodes.end() || !std::ranges::all_of(nodes, is_causal)) return {};
  const IdRange vocab = range_of(**tokens, users);
  for (const Node* reader : nodes) {
    if ((reader->op != Op::cross_entropy && reader->op != Op::output) ||
        reader->consumed.size() != 3 || vocab.user == nullptr)
      continue;
    const bool is_loss = reader->op == Op::cross_entropy;
    const Letters& all = reader->consumed;
    if (graph.size(all[is_loss ? 0 : 2]) != graph.size(vocab.letter) ||
        !graph.is_batch(all[is_loss ? 1 : 0]) ||
        graph.extent(all[is_loss ? 2 : 1]) != graph.extent((*tokens)->produced[1])) {
      continue;
    }
    if (!is_loss) return NextToken{*tokens, reader, nullptr};
    const Term& answers = reader->operands[1];
    if (!answers.is(Op::along, "shift") || answers->numbers != std::vector{-1.0, kNoLabel} ||
        !answers->operands[0].is(Op::input))
      continue;
    const Node* labels = answers->operands[0].node;
    return NextToken{*tokens, reader, labels == *tokens ? nullptr : labels};
  }
  return {};
}

}  // namespace meshc::importer
