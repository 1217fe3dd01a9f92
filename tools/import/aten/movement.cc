// Ops that copy entries to places which do not depend on the data.

#include "tools/import/aten/invocation.h"

namespace meshc::importer {
namespace {

/// `axis`, `times` over: as a whole if `is_outer`, or else each entry in turn.
Array repeated(const Array& x, int64_t axis, int64_t times, bool is_outer) {
  if (times == 1) return x;
  axis = x.position(axis);
  Array wider = unsqueezed(x, is_outer ? axis : axis + 1);
  wider.axes[is_outer ? axis : axis + 1] = x.graph().new_letter(times);
  return flattened(wider, axis, axis + 1);
}

Results repeat(const Invocation& call) {
  Array x = call.operand();
  const Sizes times = call.integers("repeats", call.integers("dims"));
  while (x.rank() < std::ssize(times)) x = unsqueezed(x, 0);
  for (int64_t i = 1; i <= std::ssize(times); ++i)
    x = repeated(x, -i, times[times.size() - i], /*is_outer=*/true);
  return x;
}

Array padded_from_itself(const Array& x, int64_t axis, int64_t before, int64_t after,
                         const std::string& mode) {
  Graph& graph = x.graph();
  const Letter letter = padded(x, axis, before, after, 0).axis(axis);
  if (before == 0 && after == 0) return x;
  const Term last = size_of(graph, x.axis(axis)) - 1, i = iota(graph, letter) - before;
  const Term ids = mode == "reflect" ? last - pointwise("abs", {last - pointwise("abs", {i})})
                   : mode == "circular"
                       ? pointwise("%", {i, last + 1})
                       : pointwise("minimum", {pointwise("maximum", {i, 0}), last});
  return resampled(x, axis, letter, ids);
}

Results pad(const Invocation& call) {
  Array x = call.operand();
  const Sizes amounts = call.integers("pad");
  const std::string mode = call.text("mode", "constant");
  for (int64_t i = 0; 2 * i + 1 < std::ssize(amounts); ++i) {
    const int64_t before = amounts[2 * i], after = amounts[2 * i + 1];
    x = mode == "constant" ? padded(x, -1 - i, before, after, call.real("value", 0))
                           : padded_from_itself(x, -1 - i, before, after, mode);
  }
  return x;
}

Results roll(const Invocation& call) {
  Array x = call.operand();
  const Sizes shifts = call.integers("shifts"), axes = call.integers("dims");
  if (axes.empty()) throw Unsupported("it names no dims");
  for (size_t i = 0; i < axes.size(); ++i) {
    const Letter letter = x.axis(axes[i]);
    if (std::abs(shifts.at(i)) > 1) call.graph.pin(letter);
    x.term = along("roll", x.term, {letter}, {static_cast<double>(shifts[i])});
  }
  return x;
}

Results flip(const Invocation& call) {
  Array x = call.operand();
  for (const int64_t axis : call.integers("dims")) {
    const Letter letter = call.graph.letter_like(x.axis(axis));
    x = resampled(x, axis, letter, size_of(call.graph, letter) - 1 - iota(call.graph, letter));
  }
  return x;
}

Results diff(const Invocation& call) {
  const int64_t axis = call.integer("dim", -1), order = call.integer("n", 1);
  if (order != 1) throw Unsupported("its order is not 1");
  std::vector<Array> parts;
  for (const char* name : {"prepend", "self", "append"}) {
    if (call.has(name)) parts.push_back(call.array(name));
  }
  const Array x = concatenated(parts, axis);
  return call.map({sliced(x, axis, 1, kOpenEnd), sliced(x, axis, 0, -1)},
                  std::max(x.type(), Type::i32), [](auto t) { return t[0] - t[1]; });
}

Results unfold(const Invocation& call) {
  Graph& graph = call.graph;
  const Array x = call.operand();
  const int64_t axis = call.integer("dimension"), step = call.integer("step");
  const Letter within = graph.new_letter(call.integer("size"));
  expect_fit(step >= 1 && graph.size(within) >= 1 && graph.size(within) <= x.size(axis));
  const int64_t offset = step - graph.size(within);
  const Letter window = graph.new_letter((x.size(axis) + offset) / step);
  graph.extents.define(graph.extent(window), {{graph.extent(x.axis(axis))}, offset, 1, step});
  Array result = resampled(x, axis, window, iota(graph, window) * step + iota(graph, within));
  result.axes.push_back(within);
  return result;
}

Results pixel_shuffle(const Invocation& call) {
  const int64_t factor = call.integer("upscale_factor");
  const Array x = call.operand();
  expect_fit(x.rank() == 4 && factor >= 1 && factor < 1024);
  const Array parts = divided(divided(x, 1, x.size(1) / (factor * factor)), 2, factor);
  return flattened(flattened(permuted(parts, {0, 1, 4, 2, 5, 3}), 4, 5), 2, 3);
}

Results pixel_unshuffle(const Invocation& call) {
  const int64_t factor = call.integer("downscale_factor");
  const Array x = call.operand();
  expect_fit(x.rank() == 4 && factor >= 1);
  const Array parts = divided(divided(x, 3, x.size(3) / factor), 2, x.size(2) / factor);
  return flattened(permuted(parts, {0, 1, 3, 5, 2, 4}), 1, 3);
}

}  // namespace

Rules movement_rules() {
  using Call = const Invocation&;
  const auto cat = [](Call call) {
    return concatenated(call.arrays("tensors"), call.integer("dim", 0));
  };
  const auto spread = [](std::vector<Array> all) {
    const Letters axes = common_axes(all);
    for (Array& x : all) x = {x.at(axes), axes};
    return all;
  };
  return {{"cat", cat},
          {"concat", cat},
          {"hstack",
           [](Call call) {
             return concatenated(call.arrays("tensors"), call.result().sizes.size() > 1 ? 1 : 0);
           }},
          {"vstack",
           [](Call call) {
             std::vector<Array> parts = call.arrays("tensors");
             for (Array& part : parts) {
               while (part.rank() < 2) part = unsqueezed(part, 0);
             }
             return concatenated(parts, 0);
           }},
          {"concatenate", cat},
          {"stack",
           [](Call call) {
             std::vector<Array> parts = call.arrays("tensors");
             for (Array& part : parts) part = unsqueezed(part, call.integer("dim", 0));
             return concatenated(parts, call.integer("dim", 0));
           }},
          {"broadcast_tensors", [=](Call call) { return spread(call.arrays("tensors")); }},
          {"meshgrid",
           [=](Call call) {
             std::vector<Array> all = call.arrays("tensors");
             const bool swaps = call.text("indexing") == "xy" && all.size() > 1;
             for (size_t i = 0; i < all.size(); ++i) {
               const size_t own = swaps && i < 2 ? 1 - i : i;
               for (size_t j = own + 1; j < all.size(); ++j) all[i] = unsqueezed(all[i], -1);
             }
             return spread(all);
           }},
          {"repeat", repeat},
          {"tile", repeat},
          {"repeat_interleave",
           [](Call call) {
             const Array x = call.has("dim") ? call.operand() : flattened(call.operand(), 0, -1);
             return repeated(x, call.integer("dim", 0), call.integer("repeats"),
                             /*is_outer=*/false);
           }},
          {"pad", pad},
          {"constant_pad_nd", pad},
          {"roll", roll},
          {"flip", flip},
          {"diff", diff},
          {"unfold", unfold},
          {"channel_shuffle",
           [](Call call) {
             Array x = divided(call.operand(), 1, call.integer("groups"));
             std::swap(x.axes[1], x.axes[2]);
             return flattened(x, 1, 2);
           }},
          {"pixel_shuffle", pixel_shuffle},
          {"pixel_unshuffle", pixel_unshuffle}};
}

}  // namespace meshc::importer
