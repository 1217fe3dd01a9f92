// Convolutions, pools and patches.

#include <algorithm>

#include "tools/import/aten/invocation.h"

namespace meshc::importer {
namespace {

Sizes for_each_axis(const Invocation& call, const char* name, int64_t rank, int64_t least,
                    const Sizes& usual) {
  Sizes values = call.integers(name, usual);
  if (values.size() == 1) values.resize(rank, values[0]);
  expect_fit(std::ssize(values) == rank &&
             std::ranges::all_of(values, [&](int64_t n) { return n >= least && n < (1 << 20); }));
  return values;
}

Sliding sliding_of(const Invocation& call, const Sizes& taps, const Sizes& usual_stride) {
  const int64_t rank = std::ssize(taps);
  Sliding sliding{.taps = taps,
                  .stride = for_each_axis(call, "stride", rank, 1, usual_stride),
                  .padding = for_each_axis(call, "padding", rank, 0, {0}),
                  .dilation = for_each_axis(call, "dilation", rank, 1, {1}),
                  .output_padding = for_each_axis(call, "output_padding", rank, 0, {0}),
                  .ceil_mode = call.flag("ceil_mode"),
                  .count_include_pad = call.flag("count_include_pad", true)};
  sliding.padding_after = sliding.padding;
  for (int64_t i = 0; call.text("padding") == "same" && i < rank; ++i) {
    const int64_t total = (taps[i] - 1) * sliding.dilation[i];
    sliding.padding[i] = total / 2, sliding.padding_after[i] = total - (total / 2);
  }
  return sliding;
}

/// New letters for what the windows over `space` give.
Letters slid(const Invocation& call, const Letters& space, const Sliding& s, bool is_transposed) {
  Graph& graph = call.graph;
  const Sizes& sizes = call.result().sizes;
  expect_fit(sizes.size() > space.size());
  const Letters written = new_axes(graph, {sizes.end() - std::ssize(space), sizes.end()});
  for (size_t i = 0; i < space.size(); ++i) {
    const int64_t spare = s.padding[i] + s.padding_after[i] - ((s.taps[i] - 1) * s.dilation[i]) - 1;
    const Extent read = graph.extent(space[i]);
    if (s.ceil_mode || (!is_transposed && s.taps[i] == graph.size(space[i]))) graph.pin(space[i]);
    if (s.ceil_mode) continue;
    graph.extents.define(
        graph.extent(written[i]),
        is_transposed ? Formula{{read}, s.output_padding[i] - spare - s.stride[i], s.stride[i]}
                      : Formula{{read}, spare + s.stride[i], 1, s.stride[i]});
  }
  return written;
}

Results convolve(const Invocation& call, bool is_transposed) {
  Graph& graph = call.graph;
  const int64_t groups = call.integer("groups", 1), rank = call.array("weight").rank() - 2;
  expect_fit(rank >= 1 && rank <= 3 && groups >= 1);
  const bool has_rows = call.operand().rank() > rank + 1;
  Array x = has_rows ? call.operand() : unsqueezed(call.operand(), 0);
  Array filter = call.array("weight");
  // Both get an axis for the groups. The filter's is then followed by its outputs and its inputs.
  x = groups == 1 ? unsqueezed(x, 1) : divided(x, 1, groups);
  filter = (groups == 1 ? unsqueezed(filter, 0) : divided(filter, 0, groups)).apart();
  expect_fit(x.rank() == rank + 3);
  if (is_transposed) std::swap(filter.axes[1], filter.axes[2]);
  const Letters space(x.axes.begin() + 3, x.axes.end()),
      taps(filter.axes.begin() + 3, filter.axes.end());
  const Letter group = x.axes[1], in = x.axes[2], out = filter.axes[1];
  const Sizes sizes = filter.sizes();
  const Sliding sliding = sliding_of(call, {sizes.begin() + 3, sizes.end()}, {1});
  const Letters written = slid(call, space, sliding, is_transposed);
  Letters consumed = united(space, taps);
  if (groups == 1 || graph.size(in) > 1) consumed.push_back(in);
  Array y{graph.make({Op::conv,
                      Type::f32,
                      {x.term, filter.at(united({group, out, in}, taps))},
                      consumed,
                      written,
                      is_transposed ? "conv_transpose" : "conv",
                      sliding.numbers()}),
          united({x.axes[0], group, out}, written)};
  y = groups == 1 ? selected(y, 1, 0) : flattened(y, 1, 2);
  if (call.has("bias")) y.term = y.term + call.array("bias").at({y.axes[1]});
  return has_rows ? y : selected(y, 0, 0);
}

Array pooled(const Invocation& call, const Array& x, const char* name, const Sliding& sliding) {
  const auto first = x.axes.begin() + x.position(-std::ssize(sliding.taps));
  const Letters space(first, x.axes.end()), written = slid(call, space, sliding, false);
  return {call.graph.make({Op::pool, Type::f32, {x.term}, space, written, name, sliding.numbers()}),
          united({x.axes.begin(), first}, written)};
}

Results pool(const Invocation& call, const char* name, int64_t rank) {
  if (call.has("divisor_override")) throw Unsupported("it has divisor_override");
  const Sizes taps = for_each_axis(call, "kernel_size", rank, 1, {});
  return pooled(call, call.operand(), name, sliding_of(call, taps, taps));
}

/// Window i runs from i * size / count, rounded down, to (i + 1) * size / count, rounded up.
Array in_uneven_means(Array x, int64_t axis, int64_t count) {
  Graph& graph = x.graph();
  const Letter read = x.axis(axis), written = graph.new_letter(count);
  const Term i = iota(graph, written), at = iota(graph, read), size = size_of(graph, read);
  const Term first = pointwise("floor_div", {i * size, count}),
             end = -pointwise("floor_div", {-(i + 1) * size, count});
  const Term is_inside = pointwise("&&", {pointwise(">=", {at, first}), pointwise("<", {at, end})});
  x.term = product(x.term, cast(is_inside, Type::f32) / cast(end - first, Type::f32), {read});
  x.axes[x.position(axis)] = written;
  return x;
}

Results adaptive_pool(const Invocation& call, bool takes_mean, int64_t rank) {
  Graph& graph = call.graph;
  Array x = call.operand();
  const Sizes wanted = for_each_axis(call, "output_size", rank, 1, {});
  if (takes_mean && wanted == Sizes(rank, 1)) {
    const Letters space(x.axes.begin() + x.position(-rank), x.axes.end());
    return Array{reduce("mean", x.term, space),
                 united(without(x.axes, space), new_axes(graph, wanted))};
  }
  for (int64_t i = 0; takes_mean && i < rank; ++i) {
    if (x.size(i - rank) % wanted[i] != 0) x = in_uneven_means(x, i - rank, wanted[i]);
  }
  Sizes taps;
  for (int64_t i = 0; i < rank; ++i) {
    if (x.size(i - rank) % wanted[i] != 0) throw Unsupported("its windows differ in size");
    taps.push_back(x.size(i - rank) / wanted[i]);
    graph.pin(x.axis(i - rank));
  }
  return pooled(call, x, takes_mean ? "avg_pool" : "max_pool", sliding_of(call, taps, taps));
}

/// The windows along one axis of an image, and the padded position that each of their taps reads.
struct Patches {
  Patches(Graph& graph, const Sliding& s, size_t i, int64_t size) {
    const int64_t spare = size + (2 * s.padding[i]) - ((s.taps[i] - 1) * s.dilation[i]) - 1;
    expect_fit(spare >= 0);
    tap = graph.new_letter(s.taps[i]), window = graph.new_letter((spare / s.stride[i]) + 1);
    position = iota(graph, window) * s.stride[i] + iota(graph, tap) * s.dilation[i];
  }
  Letter tap, window;
  Term position;
};

Results unfold_patches(const Invocation& call) {
  const Sliding s = sliding_of(call, for_each_axis(call, "kernel_size", 2, 1, {}), {1});
  Array x = call.operand();
  Letters windows;
  for (const int i : {0, 1}) {
    const Patches patches(call.graph, s, i, x.size(i - 2));
    call.graph.pin(x.axis(i - 2));
    x = resampled(padded(x, i - 2, s.padding[i], s.padding[i], 0), i - 2, patches.tap,
                  patches.position);
    windows.push_back(patches.window);
  }
  x.axes = united(x.axes, windows);
  return flattened(flattened(x, -2, -1), -4, -2);
}

Results fold_patches(const Invocation& call) {
  Graph& graph = call.graph;
  const Sliding s = sliding_of(call, for_each_axis(call, "kernel_size", 2, 1, {}), {1});
  const Sizes sizes = for_each_axis(call, "output_size", 2, 1, {});
  const Patches down(graph, s, 0, sizes[0]), across(graph, s, 1, sizes[1]);
  Array x = divided(call.operand(), -1, graph.size(down.window));
  x = divided(divided(x, -3, x.size(-3) / s.taps[0] / s.taps[1]), -3, s.taps[0]);
  Letters axes(x.axes.begin(), x.axes.end() - 4);
  Term image = x.at(united(axes, {down.tap, across.tap, down.window, across.window}));
  for (const auto& [i, patches] : {std::pair{0, &down}, {1, &across}}) {
    const Letter letter = axes.emplace_back(graph.new_letter(sizes[i]));
    graph.pin(patches->window);
    const Term lands = pointwise("==", {patches->position, iota(graph, letter) + s.padding[i]});
    image = product(image, cast(lands, Type::f32), {patches->tap, patches->window});
  }
  return Array{image, axes};
}

}  // namespace

Rules convolution_rules() {
  using Call = const Invocation&;
  Rules rules{{"convolution", [](Call call) { return convolve(call, call.flag("transposed")); }}};
  for (int rank = 1; rank <= 3; ++rank) {
    const std::string n = std::to_string(rank) + "d";
    rules["conv" + n] = [](Call call) { return convolve(call, false); };
    rules["conv_transpose" + n] = [](Call call) { return convolve(call, true); };
    rules["max_pool" + n] = rules["max_pool" + n + "_with_indices"] = [=](Call call) {
      return pool(call, "max_pool", rank);
    };
    rules["avg_pool" + n] = [=](Call call) { return pool(call, "avg_pool", rank); };
    rules["adaptive_avg_pool" + n] = [=](Call call) { return adaptive_pool(call, true, rank); };
    rules["adaptive_max_pool" + n] = [=](Call call) { return adaptive_pool(call, false, rank); };
  }
  rules["im2col"] = unfold_patches;
  rules["col2im"] = fold_patches;
  return rules;
}

}  // namespace meshc::importer
