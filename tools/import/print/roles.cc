#include "tools/import/print/roles.h"

#include <algorithm>

#include "tools/import/print/ids.h"
#include "tools/import/recover/passes.h"

namespace meshc::importer {
namespace {

/// A product with a parameter: what it sums over, and what the parameter adds.
struct Projection {
  Letters in, out;
};

class RoleFinder {
 public:
  RoleFinder(const Graph& graph, const SizeRules& rules)
      : graph_(graph), rules_(rules), nodes_(graph.live()) {
    if (graph.batch() >= 0) roles[graph.batch()] = "batch";
    for (const auto step :
         {&RoleFinder::name_attention, &RoleFinder::name_space, &RoleFinder::name_input,
          &RoleFinder::find_vocab, &RoleFinder::name_table, &RoleFinder::name_classes,
          &RoleFinder::name_projection}) {
      for (const Node* node : nodes_) (this->*step)(*node);
    }
    name_feed_forward();
  }

  Roles roles;

 private:
  void give(Letter letter, const std::string& role) {
    roles.try_emplace(graph_.extent(letter), role);
  }
  bool plays(Letter letter, std::string_view role) const {
    const auto found = roles.find(graph_.extent(letter));
    return found != roles.end() && found->second == role;
  }
  bool any_plays(const Letters& letters, std::string_view role) const {
    return std::ranges::any_of(letters, [&](Letter letter) { return plays(letter, role); });
  }

  void name_sequence(Letter letter) {
    if (roles.contains(graph_.extent(letter))) return;
    const bool is_input = rules_.is_of_input(graph_.extent(letter));
    if (!is_input || sequences_ < 2)
      give(letter, is_input && sequences_++ > 0 ? "target_length" : "length");
  }

  void name_attention(const Node& node) {
    if (node.op != Op::attention) return;
    name_sequence(node.consumed[0]);
    if (const Term& q = node.operands[Attention::q];
        q.is(Op::select) && graph_.size(q->consumed[0]) == 3)
      give(q->consumed[0], "qkv");
    give(node.consumed[2], "d_kv");
    give(node.consumed[3], "d_kv");
    Letters learned = without(node.results(), node.consumed);
    std::erase_if(learned, [&](Letter l) {
      return graph_.is_batch(l) || !rules_.is_of_weights(graph_.extent(l));
    });
    std::ranges::stable_partition(learned,
                                  [&](Letter l) { return node.operands[Attention::k].has(l); });
    for (size_t i = 0; i < learned.size() && i < 2; ++i)
      give(learned[i], i == 0 ? "heads" : "group");
  }

  void name_space(const Node& node) {
    static const std::vector<std::vector<std::string>> kSpaces{
        {"length"}, {"height", "width"}, {"depth", "height", "width"}};
    if (node.op != Op::conv && node.op != Op::pool) return;
    const size_t rank = node.produced.size();
    for (size_t i = 0; i < rank; ++i) {
      give(node.consumed[i], kSpaces[rank - 1][i]);
      if (node.op == Op::conv) give(node.consumed[rank + i], kSpaces[rank - 1][i] + "_tap");
    }
    if (node.consumed.size() > 2 * rank && rules_.is_of_input(graph_.extent(node.consumed.back())))
      give(node.consumed.back(), "channels");
  }

  void name_input(const Node& node) {
    if (node.op == Op::input && node.type == Type::i32 && node.produced.size() == 2 &&
        graph_.is_batch(node.produced[0]))
      name_sequence(node.produced[1]);
  }

  void find_vocab(const Node& node) {
    if (node.op != Op::gather || stored_behind(node.operands[0]) == nullptr ||
        input_behind(node.operands[1]) == nullptr)
      return;
    if (!std::ranges::any_of(node.operands[1].letters,
                             [&](Letter l) { return !graph_.is_batch(l); }))
      return;
    vocab_ = std::max(vocab_, graph_.size(node.consumed[0]));
  }

  void name_table(const Node& node) {
    if (node.op != Op::gather || stored_behind(node.operands[0]) == nullptr) return;
    const Letters features = without(node.operands[0].letters, node.consumed);
    if (input_behind(node.operands[1]) != nullptr && graph_.size(node.consumed[0]) == vocab_) {
      give(node.consumed[0], "vocab");
      if (features.size() == 1) give(features[0], "d_model");
    } else if (reach_of(node.operands[1])) {
      give(node.consumed[0], "positions");
    }
  }

  void name_classes(const Node& node) {
    if (node.op == Op::cross_entropy)
      give(node.consumed[0], graph_.size(node.consumed[0]) == vocab_ ? "vocab" : "classes");
    if (node.op == Op::output && node.consumed.size() == 3 &&
        graph_.size(node.consumed[2]) == vocab_)
      give(node.consumed[2], "vocab");
  }

  void name_projection(const Node& node) {
    if (node.op == Op::routed) give(node.consumed[0], "experts");
    if (node.op == Op::top_k) give(node.produced[0], "picks");
    if (node.op == Op::recurrence) {
      name_sequence(node.consumed[0]);
      give(node.consumed[1], "gates");
      give(node.consumed[2], "hidden");
    }
    for (size_t i = 0; (node.op == Op::product || node.op == Op::routed) && i < 2; ++i) {
      if (stored_behind(node.operands[i]) == nullptr) continue;
      const Letters out =
          without(node.operands[i].letters, united(node.consumed, node.operands[1 - i].letters));
      projections_.push_back(
          {{node.consumed.begin() + (node.op == Op::routed ? 1 : 0), node.consumed.end()}, out});
      if (node.consumed.size() == 1 && any_plays(out, "d_kv")) give(node.consumed[0], "d_model");
    }
  }

  /// One projection leads to it from d_model, and another back.
  void name_feed_forward() {
    std::set<Extent> widened;
    for (const auto& [in, out] : projections_) {
      if (any_plays(in, "d_model")) {
        for (const Letter letter : out) widened.insert(graph_.extent(letter));
      } else if (in.size() == 1 && any_plays(out, "d_model") &&
                 widened.contains(graph_.extent(in[0]))) {
        give(in[0], "d_ff");
      }
    }
  }

  const Graph& graph_;
  const SizeRules& rules_;
  std::vector<const Node*> nodes_;
  std::vector<Projection> projections_;
  int sequences_ = 0;
  int64_t vocab_ = 0;
};

}  // namespace

Roles roles_in(const Graph& graph, const SizeRules& rules) {
  return RoleFinder(graph, rules).roles;
}

}  // namespace meshc::importer
