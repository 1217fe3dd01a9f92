// Reductions, and ops that work along an axis as a whole.

#include <cmath>

#include "tools/import/aten/invocation.h"

namespace meshc::importer {
namespace {

/// A call's operand, and the axes that its `dim` names, which by default are all.
struct Reduction {
  Reduction(const Invocation& call, Type type)
      : x(call.operand().as(type)), keeps(call.flag("keepdim")) {
    for (const int64_t axis : x.rank() == 0 ? Sizes() : call.integers("dim"))
      letters = united(letters, {x.axis(axis)});
    if (letters.empty()) letters = x.axes;
  }

  Term by(const char* name, const Term& term) const { return reduce(name, term, letters); }
  Array result(Term term) const {
    Letters axes;
    for (const Letter letter : x.axes) {
      if (!has(letters, letter)) axes.push_back(letter);
      if (has(letters, letter) && keeps) axes.push_back(x.graph().new_letter(1));
    }
    return {std::move(term), axes};
  }

  Array x;
  bool keeps;
  Letters letters;
};

Rules::mapped_type reducing_by(const char* name) {
  return [=](const Invocation& call) {
    const Reduction r(call, std::max(call.type(), Type::i32));
    return r.result(r.by(name, r.x.term));
  };
}

Term position_of_largest(const Reduction& r, bool is_least) {
  const Array x = (r.letters.size() == 1 ? r.x : flattened(r.x, 0, -1)).as(Type::f32);
  return x.graph().make({Op::reduce,
                         Type::i32,
                         {is_least ? -x.term : x.term},
                         r.letters.size() == 1 ? r.letters : x.axes,
                         {},
                         "argmax"});
}

/// Along one axis, only the first of equal entries gets the gradient.
Rules::mapped_type extreme(const std::string& name) {
  return [=](const Invocation& call) -> Results {
    if (call.has("other")) {
      return call.map({call.operand(0), call.operand(1)}, std::max(call.type(), Type::i32),
                      [&](auto t) { return pointwise(name + "imum", {t[0], t[1]}); });
    }
    if (!call.has("dim")) return reducing_by(name.c_str())(call);
    const Reduction r(call, call.type());
    const Term ids = position_of_largest(r, name == "min");
    return std::vector{r.result(gather(r.x.term, ids, r.letters[0])), r.result(ids)};
  };
}

std::vector<Array> variance_and_mean(const Invocation& call) {
  const Reduction r(call, Type::f32);
  const Term mean = r.by("mean", r.x.term);
  Term variance = r.by("mean", pointwise("square", {r.x.term - mean}));
  if (const double lost = call.real("correction", call.real("unbiased", 1)); lost != 0) {
    Term count = literal(call.graph, 1, Type::f32);
    for (const Letter letter : r.letters)
      count = count * cast(size_of(call.graph, letter), Type::f32);
    variance = variance * (count / (count - lost));
  }
  return {r.result(variance), r.result(mean)};
}

Results vector_norm(const Invocation& call) {
  const Reduction r(call, Type::f32);
  const double order = call.real("ord", call.real("p", 2));
  const Term size = pointwise("abs", {r.x.term});
  if (order == 1 || order == INFINITY) return r.result(r.by(order == 1 ? "sum" : "max", size));
  if (order != 2) throw Unsupported("its order is not 1, 2 or infinity");
  return r.result(safe_root(r.by("sum", pointwise("square", {r.x.term}))));
}

Rules::mapped_type working_along(const char* name) {
  return [=](const Invocation& call) {
    const Array x = call.operand().as(call.type());
    return x.with(along(name, x.term, {x.axis(call.integer("dim"))}));
  };
}

/// `total` sums whatever is multiplied together. A lone zero stays a factor, for its gradient.
Term product_by(const std::function<Term(const Term&)>& total, const Term& given) {
  const Term x = cast(given, Type::f32), is_zero = pointwise("==", {x, 0});
  const Term zeros = total(cast(is_zero, Type::i32));
  const Term negatives = total(cast(pointwise("<", {x, 0}), Type::i32));
  const Term size =
      pointwise("exp", {total(pointwise("log", {pointwise("abs", {where(is_zero, 1, x)})}))});
  const Term rest = where(pointwise("==", {zeros, 0}), 1,
                          where(pointwise("==", {zeros, 1}), total(where(is_zero, x, 0)), 0));
  const Term y = where(pointwise("==", {pointwise("%", {negatives, 2}), 0}), size, -size) * rest;
  return given->type == Type::f32 ? y : pointwise("floor", {y + 0.5});
}

/// Each position reduces those up to it, so the cost is quadratic.
Rules::mapped_type running(const char* name, double neutral) {
  return [=](const Invocation& call) {
    const Array x = call.operand().as(std::max(call.type(), Type::i32));
    const Letter own = x.axis(call.integer("dim")), earlier = call.graph.letter_like(own);
    const Term is_seen = pointwise("<=", {iota(call.graph, earlier), iota(call.graph, own)});
    return x.with(
        reduce(name, where(is_seen, x.term.relabelled({own}, {earlier}), neutral), {earlier}));
  };
}

Results sum_of_numbers(const Invocation& call, bool takes_mean) {
  const Reduction r(call, Type::f32);
  const Term is_number = pointwise("==", {r.x.term, r.x.term});
  const Term total = r.by("sum", where(is_number, r.x.term, 0));
  return r.result(takes_mean ? total / r.by("sum", cast(is_number, Type::f32)) : total);
}

/// How many boundaries lie before each entry. They may differ between its rows.
Results search(const Invocation& call, const char* boundaries) {
  if (call.has("sorter")) throw Unsupported("it has a sorter");
  const Array x = call.array("self"), sorted = call.array(boundaries);
  const bool takes_equal = call.flag("right") || call.text("side") == "right";
  const Array before =
      call.map({sorted.rank() > 1 ? unsqueezed(sorted, -2) : sorted, unsqueezed(x, -1)},
               std::max(x.type(), sorted.type()),
               [&](auto t) { return pointwise(takes_equal ? "<=" : "<", {t[0], t[1]}); });
  return Array{reduce("sum", before.as(Type::i32).term, {before.axis(-1)}),
               without(before.axes, {before.axis(-1)})};
}

Results sort(const Invocation& call) {
  const Array x = call.operand();
  const int64_t axis = x.position(call.integer("dim", -1)), count = call.integer("k", x.size(axis));
  if (call.has("k") && count > 1) call.graph.pin(x.axes[axis]);
  Letters axes = x.axes;
  axes[axis] = call.has("k") ? call.graph.new_letter(count) : call.graph.letter_like(x.axes[axis]);
  const Term scores = cast(x.term, Type::f32);
  const bool descends = call.has("k") ? call.flag("largest", true) : call.flag("descending");
  const Term ids = top_k(descends ? scores : -scores, x.axes[axis], axes[axis]);
  return std::vector<Array>{{gather(x.term, ids, x.axes[axis]), axes}, {ids, axes}};
}

Results histogram(const Invocation& call) {
  Term x = call.operand().term;
  if (x.is(Op::pointwise, "cast")) x = x.open().operands[0];
  const int64_t bins = call.integer("bins", 100), least = call.integer("min", 0);
  if (x->type != Type::i32 || bins < 2 ||
      call.real("max", 0) != static_cast<double>(least + bins - 1))
    throw Unsupported("it has not one bin for each of some integers");
  const Letter bin = call.graph.new_letter(bins);
  const Term falls_in = cast(pointwise("==", {x - least, iota(call.graph, bin)}), Type::i32);
  return Array{reduce("sum", falls_in, call.operand().axes), {bin}};
}

}  // namespace

Rules reduction_rules() {
  using Call = const Invocation&;
  const auto by_truth = [](const char* name) {
    return [=](Call call) {
      const Reduction r(call, Type::boolean);
      return r.result(r.by(name, cast(r.x.term, Type::i32)));
    };
  };
  const auto position = [](bool is_least) {
    return [=](Call call) {
      const Reduction r(call, Type::f32);
      return r.result(position_of_largest(r, is_least));
    };
  };
  const auto deviation_and_mean = [](Call call) {
    std::vector<Array> both = variance_and_mean(call);
    both[0].term = safe_root(both[0].term);
    return both;
  };
  return {
      {"sum", reducing_by("sum")},
      {"mean", reducing_by("mean")},
      {"amax", reducing_by("max")},
      {"amin", reducing_by("min")},
      {"logsumexp", reducing_by("logsumexp")},
      {"max", extreme("max")},
      {"min", extreme("min")},
      {"argmax", position(false)},
      {"argmin", position(true)},
      {"any", by_truth("max")},
      {"all", by_truth("min")},
      {"var", variance_and_mean},
      {"var_mean", variance_and_mean},
      {"std", deviation_and_mean},
      {"std_mean", deviation_and_mean},
      {"linalg_vector_norm", vector_norm},
      {"norm", vector_norm},
      {"linalg_norm",
       [](Call call) {
         const bool is_of_matrix = Reduction(call, Type::f32).letters.size() > 1;
         if (is_of_matrix && (call.has("ord") || call.text("ord", "fro") != "fro"))
           throw Unsupported("it is a matrix norm other than Frobenius");
         return vector_norm(call);
       }},
      {"count_nonzero", by_truth("sum")},
      {"softmax", working_along("softmax")},
      {"_softmax", working_along("softmax")},
      {"log_softmax", working_along("log_softmax")},
      {"_log_softmax", working_along("log_softmax")},
      {"cumsum", working_along("cumsum")},
      {"prod",
       [](Call call) {
         const Reduction r(call, call.type());
         return r.result(product_by([&](const Term& x) { return r.by("sum", x); }, r.x.term));
       }},
      {"cumprod",
       [](Call call) {
         const Array x = call.operand().as(call.type());
         const Letters axis{x.axis(call.integer("dim"))};
         return x.with(product_by([&](const Term& y) { return along("cumsum", y, axis); }, x.term));
       }},
      {"cummax", running("max", -INFINITY)},
      {"cummin", running("min", INFINITY)},
      {"logcumsumexp", running("logsumexp", -INFINITY)},
      {"nansum", [](Call call) { return sum_of_numbers(call, /*takes_mean=*/false); }},
      {"nanmean", [](Call call) { return sum_of_numbers(call, /*takes_mean=*/true); }},
      {"searchsorted", [](Call call) { return search(call, "sorted_sequence"); }},
      {"bucketize", [](Call call) { return search(call, "boundaries"); }},
      {"histc", histogram},
      {"topk", sort},
      {"sort", sort},
      {"argsort", [](Call call) { return sort(call).arrays[1]; }}};
}

}  // namespace meshc::importer
