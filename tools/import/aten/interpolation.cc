// Ops that read an image between its pixels.

#include "tools/import/aten/invocation.h"

namespace meshc::importer {
namespace {

enum class Spline : uint8_t { nearest, centred_nearest, linear, cubic };

/// Keys's kernel, with PyTorch's slope, at a distance within [0, 1] or else within [1, 2].
Term cubic_weight(const Term& d, bool is_near) {
  constexpr double kSlope = -0.75;
  return is_near ? ((kSlope + 2) * d - (kSlope + 3)) * d * d + 1
                 : kSlope * (((d - 5) * d + 8) * d - 4);
}

Term within(const Term& position, int64_t size) {
  return pointwise("minimum", {pointwise("maximum", {position, 0}), size - 1});
}

/// `x` at the real positions `at`, which vary along `letter`. Its edges repeat.
Array interpolated(const Array& x, int64_t axis, Letter letter, const Term& at, Spline spline) {
  const Term whole = pointwise("floor", {at}), share = at - whole;
  const auto entry = [&](int offset) {
    return resampled(x, axis, letter, within(cast(whole, Type::i32) + offset, x.size(axis)));
  };
  const Array low = entry(0);
  if (spline == Spline::linear) return low.with(low.term + share * (entry(1).term - low.term));
  return low.with(cubic_weight(1 + share, false) * entry(-1).term +
                  cubic_weight(share, true) * low.term +
                  cubic_weight(1 - share, true) * entry(1).term +
                  cubic_weight(2 - share, false) * entry(2).term);
}

Results resize(const Invocation& call, Spline spline) {
  Graph& graph = call.graph;
  Array x = call.operand();
  const std::vector<double> factors = call.reals("scale_factors");
  for (int64_t axis = 2; axis < x.rank(); ++axis) {
    const int64_t read = x.size(axis), written = call.result().sizes.at(axis);
    const Letter letter = graph.new_letter(written);
    graph.pin(x.axis(axis));
    const bool is_whole = factors.empty() || factors.at(axis - 2) * read == written;
    const Term i = iota(graph, letter), real = cast(i, Type::f32);
    if (spline < Spline::linear) {
      if (!is_whole) throw Unsupported("its scale_factor does not give a whole size");
      x = resampled(x, axis, letter,
                    spline == Spline::nearest
                        ? pointwise("floor_div", {i * read, written})
                        : pointwise("floor_div", {(2 * i + 1) * read, 2 * written}));
    } else if (read != written || !is_whole) {
      const double step = is_whole ? static_cast<double>(read) / written : 1 / factors[axis - 2];
      const Term at =
          call.flag("align_corners")
              ? real * (static_cast<double>(read - 1) / std::max<double>(written - 1, 1))
              : (real + 0.5) * step - 0.5;
      x = interpolated(x, axis, letter, at, spline);
    }
  }
  return x;
}

/// The grid holds coordinates from -1 to 1, with that of the last axis first.
Results sample_grid(const Invocation& call) {
  const int64_t padding = call.integer("padding_mode");
  if (call.integer("interpolation_mode") != 0 || padding > 1)
    throw Unsupported("it is not linear, or it reflects");
  const Array x = call.operand().apart(), grid = call.array("grid");
  const int64_t rank = x.rank() - 2;
  expect_fit((rank == 2 || rank == 3) && grid.rank() == x.rank() && grid.size(-1) == rank);
  const Letters own = grid.apart().axes;
  const Letters points = united({x.axes[0]}, {own.begin() + 1, own.end() - 1});
  call.graph.pin(grid.axis(-1));
  // Each axis doubles the corners, which are pairs of entries and their weights.
  std::vector<std::pair<Term, Term>> corners{{x.term, literal(call.graph, 1, Type::f32)}};
  for (int64_t i = 0; i < rank; ++i) {
    const int64_t size = x.size(-1 - i);
    call.graph.pin(x.axis(-1 - i));
    const Term unit = (selected(grid, -1, i).at(points) + 1) / 2;
    const Term at = call.flag("align_corners") ? unit * (size - 1) : unit * size - 0.5;
    const Term whole = pointwise("floor", {at});
    std::vector<std::pair<Term, Term>> next;
    for (const int offset : {0, 1}) {
      const Term position = within(whole + offset, size);
      Term share = offset == 0 ? 1 - (at - whole) : at - whole;
      if (padding == 0) share = where(pointwise("==", {position, whole + offset}), share, 0);
      for (const auto& [entries, weight] : corners)
        next.emplace_back(gather(entries, cast(position, Type::i32), x.axis(-1 - i)),
                          weight * share);
    }
    corners = std::move(next);
  }
  Term total = literal(call.graph, 0, Type::f32);
  for (const auto& [entries, weight] : corners) total = total + entries * weight;
  return Array{total, united({x.axes[0], x.axes[1]}, points)};
}

}  // namespace

Rules interpolation_rules() {
  const auto by = [](Spline spline) {
    return [=](const Invocation& call) { return resize(call, spline); };
  };
  Rules rules{{"grid_sampler", sample_grid}, {"upsample_bicubic2d", by(Spline::cubic)}};
  for (const char* name : {"upsample_linear1d", "upsample_bilinear2d", "upsample_trilinear3d"})
    rules[name] = by(Spline::linear);
  for (const std::string rank : {"1d", "2d", "3d"}) {
    rules["upsample_nearest" + rank] = by(Spline::nearest);
    rules["_upsample_nearest_exact" + rank] = by(Spline::centred_nearest);
  }
  return rules;
}

}  // namespace meshc::importer
