// Ops whose result shares the memory of their operand.

#include <algorithm>
#include <numeric>

#include "tools/import/aten/invocation.h"

namespace meshc::importer {
namespace {

using Views = std::vector<View>;

Array as_written(const Array&, const Array& part) { return part; }

/// Where the marked batch lies among the `target` sizes, which count it as 1. A wrong guess leaves
/// shapes that do not fit, or a reshape that cannot be factored.
Sizes with_marked_batch(const Sizes& source, Sizes target) {
  const auto host = std::ranges::find_if(source, [](int64_t n) { return n % kMarkedBatch == 0; });
  if (host == source.end() || *host == 0) return target;
  expect_fit(!target.empty());
  const double before = std::accumulate(source.begin(), host, 1.0, std::multiplies<double>());
  std::vector<double> starts(target.size());
  std::exclusive_scan(target.begin(), target.end(), starts.begin(), 1.0, std::multiplies<double>());
  size_t chosen = std::ranges::upper_bound(starts, before) - starts.begin() - 1;
  if (chosen > 0 && chosen + 1 == target.size() && starts[chosen] == before) --chosen;
  const int64_t merged = *host / kMarkedBatch;
  for (const double start : {before * static_cast<double>(merged), before}) {
    for (size_t i = target.size(); i-- > 0;) {
      if (target[i] == 1 && starts[i] == start) chosen = i;
    }
  }
  target[chosen] *= kMarkedBatch;
  return target;
}

View reshaping(const Sizes& sizes) {
  return {[=](const Array& x) { return reshaped(x, with_marked_batch(x.sizes(), sizes)); },
          [](const Array& x, const Array& part) {
            Sizes own = x.sizes();
            for (int64_t& n : own) n = n > 0 && n % kMarkedBatch == 0 ? n / kMarkedBatch : n;
            return reshaped(part, with_marked_batch(part.sizes(), own));
          }};
}

View permuting(const Array& base, Sizes order) {
  expect_fit(std::ssize(order) == base.rank());
  Sizes inverse(order.size());
  for (size_t i = 0; i < order.size(); ++i) inverse[base.position(order[i])] = i;
  return {[=](const Array& x) { return permuted(x, order); },
          [=](const Array&, const Array& part) { return permuted(part, inverse); }};
}

Sizes axes_in_order(const Array& x) {
  Sizes order(x.rank());
  std::iota(order.begin(), order.end(), 0);
  return order;
}

View swapping(const Array& x, int64_t a, int64_t b) {
  Sizes order = axes_in_order(x);
  if (x.rank() > 1) std::swap(order[x.position(a)], order[x.position(b)]);
  return permuting(x, order);
}

/// `x`, with `part` wherever `is_written` holds of the position along `axis`.
Array overwritten(const Array& x, const Array& part, int64_t axis,
                  const std::function<Term(const Term& position, const Term& size)>& is_written) {
  const Letters axes = common_axes({x, part});
  const Letter letter = axes.at(x.position(axis));
  return {where(is_written(iota(x.graph(), letter), size_of(x.graph(), letter)), part.at(axes),
                x.at(axes)),
          axes};
}

View selecting(int64_t axis, int64_t index) {
  return {[=](const Array& x) { return selected(x, axis, index); },
          [=](const Array& x, const Array& part) {
            return overwritten(
                x, unsqueezed(part, x.position(axis)), axis, [&](const Term& i, const Term& size) {
                  return pointwise("==", {i, index < 0 ? Operand(size + index) : Operand(index)});
                });
          }};
}

View slicing(int64_t axis, int64_t start, int64_t end, int64_t step = 1) {
  const auto write = [=](const Array& x, const Array& part) {
    const int64_t size = x.size(axis), count = part.size(axis);
    if (count == 0 || count == size) return count == 0 ? x : part;
    const int64_t first = std::max<int64_t>(start < 0 ? start + size : start, 0);
    Graph& graph = x.graph();
    if (start < 0 || step > 1 || (end >= 0 && end < INT32_MAX)) graph.pin(x.axis(axis));
    const Letter letter = graph.letter_like(x.axis(axis));
    const int64_t after = size - first - ((count - 1) * step) - 1;
    const Array spread =
        step == 1 ? padded(part, axis, first, after, 0)
                  : resampled(part.apart(), axis, letter,
                              pointwise("floor_div", {iota(graph, letter) - first, step}));
    return overwritten(x, spread, axis, [&](const Term& i, const Term& n) {
      Term inside = pointwise(">=", {i, first});
      if (after > 0) inside = pointwise("&&", {inside, pointwise("<", {i, n - after})});
      if (step == 1) return inside;
      return pointwise("&&", {inside, pointwise("==", {pointwise("%", {i - first, step}), 0})});
    });
  };
  return {[=](const Array& x) { return sliced(x, axis, start, end, step); }, write};
}

/// Equal parts become a dimension, so that each can be split alike.
Views splitting(const Invocation& call) {
  const int64_t axis = call.operand().position(call.integer("dim", 0)), count = call.results();
  const int64_t size = call.operand().size(axis);
  Views views;
  bool are_equal = size > count;
  for (int64_t i = 0, start = 0; i < count; ++i) {
    const int64_t own = call.result(i).sizes.at(axis);
    views.push_back(slicing(axis, start, start + own));
    start += own;
    are_equal = are_equal && own * count == size;
  }
  if (!are_equal || count == 1) return views;
  // One division for all, so that they share its extents.
  const Array parts = divided(call.operand(), axis, count);
  call.graph.pin(parts.axis(axis));
  for (int64_t i = 0; i < count; ++i) {
    views[i].read = [=](const Array& x) {
      const Letters own = parts.apart().axes;
      const Array whole = divided(x, axis, count);
      return selected({whole.at(own), own}, axis, i);
    };
  }
  return views;
}

Views squeezing(const Invocation& call) {
  const Array given = call.operand();
  Sizes gone;
  for (const int64_t axis : call.integers("dim", axes_in_order(given))) {
    if (given.rank() > 0 && given.size(axis) == 1) gone.push_back(given.position(axis));
  }
  std::ranges::sort(gone);
  return {{[=](Array x) {
             for (size_t i = gone.size(); i-- > 0;) x = selected(x, gone[i], 0);
             return x;
           },
           [=](const Array&, Array part) {
             for (const int64_t axis : gone) part = unsqueezed(part, axis);
             return part;
           }}};
}

}  // namespace

ViewRules view_rules() {
  ViewRules rules;
  const auto add = [&](std::initializer_list<const char*> names,
                       const ViewRules::mapped_type& rule) {
    for (const char* name : names) rules[name] = rule;
  };
  add({"alias", "contiguous", "to", "type_as", "lift_fresh", "resolve_conj", "resolve_neg"},
      [](const Invocation& call) -> Views {
        return {{[type = call.type()](const Array& x) { return x.as(type); }, as_written}};
      });
  add({"detach"}, [](const Invocation&) -> Views {
    return {{[](const Array& x) { return x.with(pointwise("stop_gradient", {x.term})); },
             written_unseen}};
  });
  add({"view", "view_as", "_unsafe_view", "reshape", "reshape_as", "ravel"},
      [](const Invocation& call) -> Views {
        if (call.has("dtype")) throw Unsupported("it reads bits as another type");
        return {reshaping(call.result().sizes)};
      });
  add({"flatten"}, [](const Invocation& call) -> Views {
    View view = reshaping(call.result().sizes);
    const int64_t first = call.integer("start_dim", 0), last = call.integer("end_dim", -1);
    if (call.operand().rank() > 0)
      view.read = [=](const Array& x) { return flattened(x, first, last); };
    return {view};
  });
  rules["unflatten"] = rules["view"];
  add({"unsqueeze"}, [](const Invocation& call) -> Views {
    const int64_t axis = call.integer("dim");
    return {{[=](const Array& x) { return unsqueezed(x, axis); },
             [=](const Array&, const Array& part) { return selected(part, axis, 0); }}};
  });
  add({"squeeze"}, squeezing);
  add({"atleast_1d", "atleast_2d", "atleast_3d"}, [](const Invocation& call) -> Views {
    if (call.results() > 1) throw Unsupported("it takes several tensors");
    return {reshaping(call.result().sizes)};
  });
  add({"expand", "expand_as", "broadcast_to"}, [](const Invocation& call) -> Views {
    return {{[sizes = call.result().sizes](const Array& x) { return expanded(x, sizes); }}};
  });
  add({"permute"}, [](const Invocation& call) -> Views {
    return {permuting(call.operand(), call.integers("dims"))};
  });
  add({"transpose", "swapdims", "swapaxes", "t", "mT"}, [](const Invocation& call) -> Views {
    return {swapping(call.operand(), call.integer("dim0", call.integer("axis0", -2)),
                     call.integer("dim1", call.integer("axis1", -1)))};
  });
  add({"numpy_T", "matrix_H"}, [](const Invocation& call) -> Views {
    const Sizes order = axes_in_order(call.operand());
    return {permuting(call.operand(), {order.rbegin(), order.rend()})};
  });
  add({"movedim", "moveaxis"}, [](const Invocation& call) -> Views {
    const Array x = call.operand();
    const Sizes from = call.integers("source"), to = call.integers("destination");
    Sizes order(x.rank(), -1), rest = axes_in_order(x);
    for (size_t i = 0; i < from.size(); ++i)
      std::erase(rest, order[x.position(to.at(i))] = x.position(from[i]));
    for (size_t i = 0, next = 0; i < order.size(); ++i) {
      if (order[i] < 0) order[i] = rest.at(next++);
    }
    return {permuting(x, order)};
  });
  add({"select"}, [](const Invocation& call) -> Views {
    return {selecting(call.integer("dim"), call.integer("index"))};
  });
  add({"complex.view_as_complex", "complex.view_as_real"}, [](const Invocation& call) -> Views {
    call.graph.pin(call.operand().axis(-1));
    return {{std::identity(), as_written}};
  });
  add({"complex.real"}, [](const Invocation&) -> Views { return {selecting(-1, 0)}; });
  add({"complex.imag"}, [](const Invocation&) -> Views { return {selecting(-1, 1)}; });
  add({"slice"}, [](const Invocation& call) -> Views {
    return {slicing(call.integer("dim", 0), call.integer("start", 0), call.integer("end", kOpenEnd),
                    call.integer("step", 1))};
  });
  add({"narrow"}, [](const Invocation& call) -> Views {
    const int64_t start = call.integer("start"), end = start + call.integer("length");
    return {slicing(call.integer("dim"), start, start < 0 && end == 0 ? kOpenEnd : end)};
  });
  add({"split", "split_with_sizes", "chunk", "tensor_split", "unsafe_split", "unsafe_chunk"},
      splitting);
  add({"unbind"}, [](const Invocation& call) {
    const int64_t axis = call.integer("dim", 0);
    call.graph.pin(call.operand().axis(axis));
    Views views;
    for (size_t i = 0; i < call.results(); ++i) views.push_back(selecting(axis, i));
    return views;
  });
  return rules;
}

}  // namespace meshc::importer
