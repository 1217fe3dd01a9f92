#include <algorithm>
#include <cmath>

#include "tools/import/recover/affine.h"
#include "tools/import/recover/match.h"
#include "tools/import/recover/passes.h"

namespace meshc::importer {
namespace {

constexpr int kScoreDepth = 8;

/// Beside an ordinary score, softmax gives this one exactly zero.
constexpr double kHidden = -1e4;
bool hides(const Term& x, double scale = 1) {
  return x.is(Op::literal) && x->numbers[0] * scale <= kHidden;
}

/// scale * q.k + bias
struct Scores {
  Term q, k;
  Letter depth;
  double scale;
  Term bias;
  /// The largest number that has replaced scores, which the bias can only be added to.
  double fill = -INFINITY;
};

std::optional<Scores> scores_of(const Term& x, Letter keys, int depth = kScoreDepth) {
  if (depth == 0 || !x.has(keys)) return {};
  if (x.is(Op::product) && x->consumed.size() == 1) {
    const Call call = x.open();
    for (const auto& [q, k] : either_way(call.operands)) {
      if (!q.has(keys)) return Scores{q, k, call.consumed[0], 1, literal(x.graph(), 0, Type::f32)};
    }
  }
  if (!x.is(Op::pointwise)) return {};
  const std::string& name = x->name;
  const std::vector<Term> operands = x.open().operands;
  for (size_t i = name == "where" ? 1 : 0; i < operands.size() && operands.size() > 1; ++i) {
    const Term& other = operands[name == "where" ? 3 - i : 1 - i];
    const bool scales =
        other.is(Op::literal) && other->numbers[0] > 0 && (name == "*" || (name == "/" && i == 0));
    const bool adds = name == "+" || (name == "-" && i == 0) || (name == "where" && hides(other));
    std::optional<Scores> inner =
        scales || adds ? scores_of(operands[i], keys, depth - 1) : std::nullopt;
    if (!inner) continue;
    const double factor = !scales ? 1 : name == "*" ? other->numbers[0] : 1 / other->numbers[0];
    inner->scale *= factor;
    inner->fill = name == "where" ? std::max(inner->fill, other->numbers[0]) : inner->fill * factor;
    if (inner->fill > kHidden) return {};
    std::vector<Operand> with_bias(operands.begin(), operands.end());
    with_bias[i] = inner->bias;
    inner->bias = pointwise(name, with_bias);
    return inner;
  }
  return {};
}

/// product(dropout(softmax(scores)), v)
std::optional<Call> written_out(Graph& graph, const Call& call) {
  if (call.op != Op::product || call.consumed.size() != 1) return {};
  const Letter keys = call.consumed[0];
  for (const auto& [weights, v] : either_way(call.operands)) {
    const bool drops = weights.is(Op::dropout);
    const Term shares = drops ? weights.open().operands[0] : weights;
    if (!shares.is(Op::along, "softmax") || shares.open().consumed != Letters{keys}) continue;
    const std::optional<Scores> scores = scores_of(shares.open().operands[0], keys);
    const Letters own = without(v.letters, weights.letters);
    if (!scores || own.size() != 1 || !v.has(keys)) continue;
    const Letters rows =
        without(without(scores->q.letters, scores->k.letters), united(v.letters, {scores->depth}));
    if (rows.empty()) continue;
    const auto like_keys =
        std::ranges::find_if(rows, [&](Letter l) { return graph.extent(l) == graph.extent(keys); });
    const Letter queries = like_keys != rows.end() ? *like_keys : rows.front();
    const Letter depth = try_to_join(graph, scores->depth, own[0]) ? own[0] : scores->depth;
    const Term unlimited = literal(graph, Attention::kUnlimited, Type::i32);
    return Call{.op = Op::attention,
                .type = Type::f32,
                .operands = {scores->q.relabelled({scores->depth}, {depth}),
                             scores->k.relabelled({scores->depth}, {depth}), v,
                             literal(graph, 1, Type::boolean), scores->bias, unlimited, unlimited},
                .consumed = {queries, keys, depth, own[0]},
                .produced = {queries, own[0]},
                .numbers = {scores->scale, drops ? weights->numbers[0] : 0},
                .serial = drops ? weights->serial : 0};
  }
  return {};
}

/// Moves what hides keys out of an attention's bias, and into its options.
class Masks {
 public:
  Masks(Graph& graph, const Call& call)
      : graph_(graph),
        queries_(call.consumed[0]),
        keys_(call.consumed[1]),
        bias_(rest_of(call.operands[Attention::bias], 1, kScoreDepth)) {}

  /// A query whose keys all get one finite number sees them all, but an option would hide them.
  bool would_differ() const {
    return has_finite_fill_ && (ahead_.value_or(0) < 0 || behind_.value_or(0) < 0 ||
                                std::ranges::any_of(others_, [&](const Term& x) {
                                  return !x.has(keys_) || x.has(queries_);
                                }));
  }

  Call with_options(Call call) const {
    const bool is_causal = ahead_ == 0,
               has_window = behind_ && *behind_ >= 0 && ahead_ && *ahead_ >= 0;
    call.operands[Attention::bias] = bias_;
    if (is_causal) call.name = "causal";
    if (has_window) call.operands[Attention::window] = literal(graph_, *behind_ + 1, Type::i32);
    if (has_window && !is_causal)
      call.operands[Attention::lookahead] = literal(graph_, *ahead_, Type::i32);
    std::vector<Term> conditions = others_;
    const Term offset = iota(graph_, keys_) - iota(graph_, queries_);
    if (ahead_ && !is_causal && !has_window)
      conditions.push_back(pointwise("<=", {offset, *ahead_}));
    if (behind_ && !has_window) conditions.push_back(pointwise(">=", {offset, -*behind_}));
    Term& mask = call.operands[Attention::mask];
    for (const Term& condition : conditions) mask = pointwise("&&", {mask, condition});
    return call;
  }

 private:
  /// What is left of `bias` where no key is hidden. The scores get `scale` times it.
  Term rest_of(const Term& bias, double scale, int depth) {
    if (depth == 0 || !bias.is(Op::pointwise)) return bias;
    const std::string& name = bias->name;
    const std::vector<Term> parts = bias.open().operands;
    if (name == "+") {
      const Term first = rest_of(parts[0], scale, depth - 1);
      return first + rest_of(parts[1], scale, depth - 1);
    }
    if (name == "where" && (hides(parts[1], scale) || hides(parts[2], scale))) {
      const bool shows_first = hides(parts[2], scale);
      has_finite_fill_ |= !parts[shows_first ? 2 : 1].is_literal(-INFINITY);
      require(parts[0], shows_first, depth);
      return rest_of(parts[shows_first ? 1 : 2], scale, depth - 1);
    }
    if ((name == "*" || name == "/") && parts[1].is(Op::literal) && parts[1]->numbers[0] > 0) {
      const double factor = name == "*" ? parts[1]->numbers[0] : 1 / parts[1]->numbers[0];
      return pointwise(name, {rest_of(parts[0], scale * factor, depth - 1), parts[1]});
    }
    for (const auto& [marks, fill] : either_way(bias, "*")) {
      if (!hides(fill, scale) || fill.is_literal(-INFINITY)) continue;
      const auto difference = operands_of(marks, "-");
      const bool is_inverse = !difference.empty() && difference[0].is_literal(1);
      const auto truth = operands_of(is_inverse ? difference[1] : marks, "cast");
      if (truth.empty() || truth[0]->type != Type::boolean) continue;
      has_finite_fill_ = true;
      require(truth[0], is_inverse, depth);
      return literal(graph_, 0, Type::f32);
    }
    return bias;
  }

  /// A key is seen only where `condition` is `wanted`.
  void require(const Term& condition, bool wanted, int depth) {
    if (depth == 0 || !condition.is(Op::pointwise)) return keep(condition, wanted);
    const std::string& name = condition->name;
    const std::vector<Term> operands = condition.open().operands;
    if (name == "!") return require(operands[0], !wanted, depth - 1);
    if (name == (wanted ? "&&" : "||")) {
      for (const Term& operand : operands) require(operand, wanted, depth - 1);
      return;
    }
    // A mask of numbers: where(c, 1, 0) != 0.
    if (const auto parts = operands_of(operands[0], "where");
        (name == "!=" || name == "==") && !parts.empty() && operands[1].is(Op::literal) &&
        parts[1].is(Op::literal) && parts[2].is(Op::literal)) {
      const auto holds = [&](const Term& x) {
        return x.is_literal(operands[1]->numbers[0]) == (name == "==");
      };
      if (holds(parts[1]) != holds(parts[2]))
        return require(parts[0], holds(parts[1]) == wanted, depth - 1);
    }
    const auto distance = operands_of(operands[0], "abs");
    if (!distance.empty() && name.starts_with(wanted ? '<' : '>') && operands[1].is(Op::literal) &&
        bound(name, distance[0], operands[1], wanted) &&
        bound(name, -distance[0], operands[1], wanted)) {
      return;
    }
    if (!bound(name, operands.front(), operands.back(), wanted)) keep(condition, wanted);
  }

  /// Takes in a comparison that limits how far from its query a key may lie.
  bool bound(const std::string& comparison, const Term& x, const Term& y, bool wanted) {
    std::optional<Affine> margin = margin_of(comparison, x, y);
    if (!margin) return false;
    if (!wanted) margin = Affine{.offset = -1}.plus(*margin, -1);
    for (const auto& [slope, limit] : {std::pair{1.0, &ahead_}, {-1.0, &behind_}}) {
      if (margin->slopes != std::map<Letter, double>{{queries_, slope}, {keys_, -slope}} ||
          !try_to_join(graph_, queries_, keys_)) {
        continue;
      }
      *limit = std::min(limit->value_or(INFINITY), margin->offset);
      return true;
    }
    return false;
  }

  void keep(const Term& condition, bool wanted) {
    const Term kept = wanted ? condition : pointwise("!", {condition});
    if (std::ranges::count(others_, kept) == 0) others_.push_back(kept);
  }

  Graph& graph_;
  Letter queries_, keys_;
  /// How many positions a key may lie after and before its query.
  std::optional<double> ahead_, behind_;
  std::vector<Term> others_;
  bool has_finite_fill_ = false;
  /// Last, since finding it sets the others.
  Term bias_;
};

}  // namespace

void recover_attention(Graph& graph) {
  graph.rewrite([&](Call call, const Node&) {
    if (const std::optional<Call> attention =
            call.op == Op::attention ? call : written_out(graph, call)) {
      if (const Masks masks(graph, *attention); !masks.would_differ())
        call = masks.with_options(*attention);
    }
    return graph.make(std::move(call));
  });
}

}  // namespace meshc::importer
