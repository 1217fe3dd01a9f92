// Loss functions.

#include "tools/import/aten/invocation.h"

namespace meshc::importer {
namespace {

/// PyTorch's numbers for the argument `reduction`.
constexpr int64_t kNoReduction = 0, kMeanReduction = 1;

Array reduced_as_asked(const Invocation& call, const Array& losses) {
  const int64_t how = call.integer("reduction", kMeanReduction);
  if (how == kNoReduction) return losses;
  return {reduce(how == kMeanReduction ? "mean" : "sum", losses.term, losses.axes)};
}

/// `loss` takes the prediction and the target.
Rules::mapped_type entrywise(
    const std::function<Term(const Term&, const Term&, const Invocation&)>& loss) {
  return [=](const Invocation& call) {
    Array losses = call.map({call.operand(0), call.operand(1)}, Type::f32,
                            [&](auto t) { return loss(t[0], t[1], call); });
    if (call.has("weight")) losses.term = losses.term * call.array("weight").at(losses.axes);
    return reduced_as_asked(call, losses);
  };
}

Term huber(const Term& error, double width) {
  const Term size = pointwise("abs", {error});
  return where(pointwise("<", {size, width}), 0.5 * pointwise("square", {error}),
               width * (size - (0.5 * width)));
}

Results classification_loss(const Invocation& call, bool takes_logits) {
  Graph& graph = call.graph;
  const Array x = call.operand(0), target = call.operand(1);
  const Letters classes{x.axis(x.rank() > 1 ? 1 : 0)}, rows = without(x.axes, classes);
  const double smoothing = call.real("label_smoothing", 0);
  const Term weights =
      call.has("weight") ? call.array("weight").at(classes) : literal(graph, 1, Type::f32);
  const Term log_shares = takes_logits ? x.term - reduce("logsumexp", x.term, classes) : x.term;
  const auto smoothed = [&](const Term& losses) {
    if (smoothing == 0) return losses;
    return (1 - smoothing) * losses - smoothing * reduce("mean", weights * log_shares, classes);
  };
  if (target.type() == Type::f32) {
    const Term losses = -reduce("sum", target.at(x.axes) * weights * log_shares, classes);
    return reduced_as_asked(call, {smoothed(losses), rows});
  }
  Term labels = target.as(Type::i32).at(rows);
  if (const double ignored = call.real("ignore_index", kNoLabel); ignored != kNoLabel)
    labels = where(pointwise("==", {labels, ignored}), kNoLabel, labels);
  const bool takes_mean = call.integer("reduction", kMeanReduction) == kMeanReduction;
  if (takes_logits && takes_mean && smoothing == 0 && !call.has("weight")) {
    const Letters all = united(classes, x.real_axes());
    return Array{graph.make({Op::cross_entropy, Type::f32, {x.term, labels}, all})};
  }
  const Term counts = pointwise("!=", {labels, kNoLabel});
  const Term is_label = pointwise("==", {iota(graph, classes[0]), labels});
  const Term own = -reduce("sum", where(is_label, weights * log_shares, 0), classes);
  const Array losses{where(counts, smoothed(own), 0), rows};
  if (!takes_mean) return reduced_as_asked(call, losses);
  const Term counted =
      call.has("weight") ? gather(weights, labels, classes[0]) : cast(counts, Type::f32);
  return Array{reduce("sum", losses.term, rows) / reduce("sum", counted, rows)};
}

Results logistic_loss(const Invocation& call) {
  const Letters axes = common_axes({call.operand(0), call.operand(1)});
  const Term x = call.operand(0).at(axes), y = call.operand(1).as(Type::f32).at(axes);
  const Term positive = call.has("pos_weight") ? y * call.array("pos_weight").at(axes) : y;
  Term losses = positive * pointwise("softplus", {-x}) + (1 - y) * pointwise("softplus", {x});
  if (call.has("weight")) losses = losses * call.array("weight").at(axes);
  return reduced_as_asked(call, {losses, axes});
}

/// Along the last axis.
Array distance(const Invocation& call, const Array& x, const Array& y, double epsilon) {
  if (call.real("p", 2) != 2) throw Unsupported("its p is not 2");
  const Array gaps = call.map({x, y}, Type::f32,
                              [&](auto t) { return pointwise("square", {t[0] - t[1] + epsilon}); });
  return {safe_root(reduce("sum", gaps.term, {gaps.axis(-1)})),
          without(gaps.axes, {gaps.axis(-1)})};
}

Results triplet_loss(const Invocation& call) {
  if (call.flag("swap")) throw Unsupported("it has swap");
  const auto to = [&](const char* other) {
    return distance(call, call.array("anchor"), call.array(other), call.real("eps", 1e-6));
  };
  return reduced_as_asked(call, call.map({to("positive"), to("negative")}, Type::f32, [&](auto t) {
    return pointwise("relu", {t[0] - t[1] + call.real("margin", 1)});
  }));
}

Results cosine_loss(const Invocation& call) {
  constexpr double kEpsilon = 1e-12;
  const Letters axes = common_axes({call.operand(0), call.operand(1)});
  const Array x{call.operand(0).at(axes), axes}, y{call.operand(1).at(axes), axes};
  const Letters over{x.axis(-1)}, rows = without(axes, over);
  const auto dot = [&](const Array& a, const Array& b) {
    return reduce("sum", a.term * b.term, over);
  };
  const Term cosine =
      dot(x, y) * pointwise("rsqrt", {(dot(x, x) + kEpsilon) * (dot(y, y) + kEpsilon)});
  const Term target = call.array("target").as(Type::f32).at(rows);
  const Term apart =
      where(pointwise("==", {target, -1}), pointwise("relu", {cosine - call.real("margin", 0)}), 0);
  return reduced_as_asked(call, {where(pointwise("==", {target, 1}), 1 - cosine, apart), rows});
}

}  // namespace

Rules loss_rules() {
  using Call = const Invocation&;
  const auto nll_loss = [](Call call) { return classification_loss(call, /*takes_logits=*/false); };
  // A share of zero adds nothing, and has a finite gradient.
  const auto log_of = [](const Term& share) {
    const Term is_zero = pointwise("==", {share, 0});
    return where(is_zero, -100, pointwise("log", {where(is_zero, 1, share)}));
  };
  return {
      {"cross_entropy_loss",
       [](Call call) { return classification_loss(call, /*takes_logits=*/true); }},
      {"nll_loss", nll_loss},
      {"triplet_margin_loss", triplet_loss},
      {"pairwise_distance",
       [](Call call) {
         const Array apart =
             distance(call, call.operand(0), call.operand(1), call.real("eps", 1e-6));
         return call.flag("keepdim") ? unsqueezed(apart, -1) : apart;
       }},
      {"cdist",
       [](Call call) {
         return distance(call, unsqueezed(call.operand(0), -2), unsqueezed(call.operand(1), -3), 0);
       }},
      {"margin_ranking_loss",
       [](Call call) {
         return reduced_as_asked(
             call,
             call.map({call.operand(0), call.operand(1), call.operand(2)}, Type::f32, [&](auto t) {
               return pointwise("relu", {call.real("margin", 0) - t[2] * (t[0] - t[1])});
             }));
       }},
      {"nll_loss_nd", nll_loss},
      {"cosine_embedding_loss", cosine_loss},
      {"hinge_embedding_loss", entrywise([](const Term& x, const Term& y, Call call) {
         return where(pointwise("!=", {y, -1}), x, 0) +
                where(pointwise("!=", {y, 1}), pointwise("relu", {call.real("margin", 1) - x}), 0);
       })},
      {"soft_margin_loss", entrywise([](const Term& x, const Term& y, Call) {
         return pointwise("softplus", {-y * x});
       })},
      {"poisson_nll_loss", entrywise([](const Term& x, const Term& y, Call call) {
         if (call.flag("full")) throw Unsupported("it has full");
         return call.flag("log_input") ? pointwise("exp", {x}) - y * x
                                       : x - y * pointwise("log", {x + call.real("eps")});
       })},
      {"binary_cross_entropy_with_logits", logistic_loss},
      {"binary_cross_entropy", entrywise([=](const Term& x, const Term& y, Call) {
         return -(y * log_of(x) + (1 - y) * log_of(1 - x));
       })},
      {"kl_div", entrywise([=](const Term& x, const Term& y, Call call) {
         return call.flag("log_target") ? pointwise("exp", {y}) * (y - x) : y * (log_of(y) - x);
       })},
      {"mse_loss",
       entrywise([](const Term& x, const Term& y, Call) { return pointwise("square", {x - y}); })},
      {"l1_loss",
       entrywise([](const Term& x, const Term& y, Call) { return pointwise("abs", {x - y}); })},
      {"huber_loss", entrywise([](const Term& x, const Term& y, Call call) {
         return huber(x - y, call.real("delta", 1));
       })},
      {"smooth_l1_loss", entrywise([](const Term& x, const Term& y, Call call) {
         const double beta = call.real("beta", 1);
         return beta == 0 ? pointwise("abs", {x - y}) : huber(x - y, beta) / beta;
       })}};
}

}  // namespace meshc::importer
