#include <algorithm>

#include "tools/import/recover/match.h"
#include "tools/import/recover/passes.h"

namespace meshc::importer {
namespace {

/// The `x` of name(x, ...), if `y` reduces it by that function over just `letter`.
std::optional<Term> reduced_in(const Term& y, const char* name, Letter letter) {
  if (!y.is(Op::reduce, name) || y->consumed.size() != 1) return {};
  const Call call = y.open();
  return call.operands[0].relabelled(call.consumed, {letter});
}

class LayerFinder {
 public:
  LayerFinder(Graph& graph, const std::set<std::string>& tied)
      : graph_(graph), tied_(tied), users_(users_among(graph.live())) {}

  Term make(Call call, const Node& old) {
    std::optional<Call> layer = as_layer(call);
    const Term term = graph_.make(layer ? std::move(*layer) : std::move(call));
    uses_[term.node] += users_.at(&old).size();
    return term;
  }

 private:
  /// The module of a parameter with that last name, which nothing else reads.
  std::optional<std::string> module_of(const Term& x, const std::string& part) {
    if (!x.is(Op::parameter) || uses_[x.node] != 1 || tied_.contains(x->stored) ||
        !x->stored.ends_with(part))
      return {};
    return x->stored.substr(0, x->stored.size() - part.size());
  }

  std::optional<Call> as_layer(const Call& call) {
    if (call.op == Op::conv) return as_conv(call);
    const bool is_pointwise = call.op == Op::pointwise;
    for (const auto& [x, parameter] : either_way(call.operands)) {
      std::optional<Call> layer;
      if (call.op == Op::product)
        layer = as_product(x, parameter, call.consumed, /*is_transposed=*/false);
      if (is_pointwise && call.name == "*") layer = as_rms_norm(x, parameter);
      if (is_pointwise && call.name == "+" && uses_[x.node] == 1) layer = with_bias(x, parameter);
      if (layer) return layer;
    }
    return {};
  }

  std::optional<Call> as_product(const Term& x, const Term& weight, const Letters& summed,
                                 bool is_transposed) {
    const auto module = module_of(weight, ".weight");
    if (!module || weight->numbers.size() != 2) return {};
    const auto middle = weight.letters.begin() + static_cast<int64_t>(weight->numbers[0]);
    Letters out(weight.letters.begin(), middle), in(middle, weight.letters.end());
    if (is_transposed) std::swap(in, out);
    if (!std::ranges::is_permutation(in, summed) || without(out, x.letters) != out) return {};
    return Call{Op::layer, Type::f32, {x}, in, out, "project", {}, *module};
  }

  std::optional<Call> as_rms_norm(const Term& y, const Term& weight) {
    const auto module = module_of(weight, ".weight");
    if (!module || weight->numbers != std::vector{1.0}) return {};
    for (const auto& [x, scale] : either_way(y, "*")) {
      for (const Term& total : operands_of(scale, "rsqrt")) {
        for (const auto& [mean, epsilon] : either_way(total, "+")) {
          const auto squares = reduced_in(mean, "mean", weight.letters[0]);
          if (epsilon.is(Op::literal) && !mean.has(weight.letters[0]) && squares &&
              operands_of(*squares, "square") == std::vector{x})
            return Call{Op::layer,  Type::f32,        {x},    weight.letters, weight.letters,
                        "rms_norm", epsilon->numbers, *module};
        }
      }
    }
    return {};
  }

  /// It consumes the space and the channels, and produces both anew.
  std::optional<Call> as_conv(const Call& call) {
    const Term &x = call.operands[0], &filter = call.operands[1];
    const auto module = module_of(filter, ".weight");
    const size_t rank = call.produced.size();
    const Letters out = without(filter.letters, united(call.consumed, x.letters));
    if (!module || call.consumed.size() != (2 * rank) + 1 || out.size() != 1 ||
        filter->numbers.size() != rank + 2)
      return {};
    const Sliding sliding = Sliding::of(call);
    Letters stored = united({out[0], call.consumed.back()},
                            {call.consumed.begin() + rank, call.consumed.end() - 1});
    if (call.name == "conv_transpose") std::swap(stored[0], stored[1]);
    std::vector<double> counts;
    for (const Letter letter : stored) counts.push_back(graph_.size(letter) == 1 ? 0 : 1);
    std::erase_if(stored, [&](Letter letter) { return graph_.size(letter) == 1; });
    if (stored != filter.letters || counts != filter->numbers ||
        sliding.padding != sliding.padding_after)
      return {};
    return Call{
        Op::layer,
        Type::f32,
        {x},
        united({call.consumed.begin(), call.consumed.begin() + rank}, {call.consumed.back()}),
        united(call.produced, out),
        call.name,
        call.numbers,
        *module};
  }

  std::optional<Call> with_bias(const Term& y, const Term& bias) {
    const auto module = module_of(bias, ".bias");
    if (!module || bias->numbers.size() != 1 || (!y.is(Op::layer) && !y.is(Op::product))) return {};
    Call layer = y.open();
    if (y.is(Op::product)) {
      for (const auto& [x, weight] : either_way(layer.operands)) {
        std::optional<Call> linear = as_product(x, weight, layer.consumed, /*is_transposed=*/true);
        if (!linear || linear->stored != module || linear->produced != bias.letters) continue;
        linear->name = "linear";
        return linear;
      }
      return {};
    }
    const bool is_conv = layer.name.starts_with("conv");
    if (layer.stored != module ||
        bias.letters != (is_conv ? Letters{layer.produced.back()} : layer.produced))
      return {};
    if (is_conv || layer.name == "project") {
      layer.name = is_conv ? "biased_" + layer.name : "dense";
      return layer;
    }
    const std::vector<Term> centered = operands_of(layer.operands[0], "-");
    if (layer.name != "rms_norm" || centered.empty() || centered[1].has(bias.letters[0]) ||
        reduced_in(centered[1], "mean", bias.letters[0]) != centered[0]) {
      return {};
    }
    layer.operands[0] = centered[0];
    layer.name = "layer_norm";
    return layer;
  }

  Graph& graph_;
  const std::set<std::string>& tied_;
  Users users_;
  std::unordered_map<const Node*, size_t> uses_;
};

}  // namespace

void recover_layers(Graph& graph, const std::set<std::string>& tied) {
  LayerFinder finder(graph, tied);
  graph.rewrite([&](Call call, const Node& old) { return finder.make(std::move(call), old); });
}

}  // namespace meshc::importer
