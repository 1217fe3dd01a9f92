// Convolutions and pools.

#include "meshc/convolution.h"

#include "ir/dsl/recorder.h"
#include "ir/named/windows.h"

using mlir::Value;
using namespace meshc::named;

namespace meshc {
namespace {

using Numbers = llvm::SmallVector<int64_t, kMostWindows>;

Dims presentDims(Recorder& r, Value x, const Shape& names) {
  Dims dims;
  for (const Dimension dim : r.dimensions(names)) {
    const Dimension* own = lookUp(dimsOf(x), dim.name);
    if (own == nullptr) r.fail("{0} has no dimension {1}", r.describe(dimsOf(x)), dim.name.str());
    dims.push_back(*own);
  }
  return dims;
}

/// The options of one op, with a number for each dimension of its space.
class Sliding {
 public:
  Sliding(Recorder& r, Value x, const Shape& names) : r(r), space(presentDims(r, x, names)) {
    if (space.empty() || space.size() > kMostWindows)
      r.fail("a window slides over one to three dimensions, not {0}", space.size());
  }

  Numbers expand(const PerDim& given, llvm::StringRef what, int64_t least) const {
    if (given.values.size() != 1 && given.values.size() != space.size()) {
      r.fail("the {0} has {1} numbers; give one, or one for each of {2}", what, given.values.size(),
             r.describe(space));
    }
    for (const int64_t value : given.values) {
      if (value < least || value > kMaxDimensionSize)
        r.fail("the {0} is {1}, but must be from {2} to {3}", what, value, least,
               kMaxDimensionSize);
    }
    Numbers numbers(given.values.begin(), given.values.end());
    numbers.resize(space.size(), given.values[0]);
    return numbers;
  }

  void slide(DimsRef taps, const PerDim& stride, const PerDim& dilation, const PerDim& padding) {
    for (const auto [dim, along, step, gap, before] :
         llvm::zip(space, taps, expand(stride, "stride", 1), expand(dilation, "dilation", 1),
                   expand(padding, "padding", 0))) {
      windows.push_back(
          WindowAttr::get(r.b.getContext(), dim.name, along.name, along.size, step, gap, before));
    }
  }

  /// How far window `i` can slide, with `after` zeros at the far side.
  int64_t roomOf(size_t i, int64_t after) const {
    const int64_t padded = space[i].size + windows[i].getPadding() + after;
    // Positions are 32-bit integers, and a halo counts some of them twice.
    r.dimension({space[i].name.str(), padded + windows[i].getSpan() + windows[i].getStride()});
    if (padded < windows[i].getSpan()) {
      r.fail(
          "the window spans {0} positions, but {1} has only {2} with its padding; make the input "
          "larger, or the window smaller",
          windows[i].getSpan(), space[i].name.str(), padded);
    }
    return padded - windows[i].getSpan();
  }

  Recorder& r;
  Dims space;
  WindowList windows;
};

int64_t transposedSize(const Sliding& sliding, size_t i, int64_t after, int64_t extra) {
  Recorder& r = sliding.r;
  const WindowAttr window = sliding.windows[i];
  const std::string name = window.getDim().str();
  if (extra >= std::max(window.getStride(), window.getDilation()))
    r.fail("the output_padding is {0}, but must be below the stride or the dilation", extra);
  const int64_t spread = (sliding.space[i].size - 1) * window.getStride();
  r.dimension({name, window.getSpan()});
  const int64_t full = r.dimension({name, spread + window.getSpan() + extra}).size;
  if (full <= window.getPadding() + after)
    r.fail("the padding crops all {0} positions of {1}; make it smaller", full, name);
  return full - window.getPadding() - after;
}

Tensor convolve(Tensor given, Tensor weights, const Shape& space, const ConvOptions& options,
                bool transposed, Where where) {
  Recorder& r = Recorder::at(where);
  const Value x = r.value(given, DType::f32, "the input"),
              filter = r.value(weights, DType::f32, "the filter");
  Sliding sliding(r, x, space);
  const DimsRef taps = dimsOf(filter).take_back(space.size());
  if (taps.size() < space.size() || !common(taps, dimsOf(x)).empty() ||
      !common(dimsOf(filter), sliding.space).empty()) {
    r.fail(
        "the filter {0} must end in a dimension of its own for each of {1}, and lack those "
        "themselves",
        r.describe(dimsOf(filter)), r.describe(sliding.space));
  }
  r.checkMeeting(dimsOf(x), dimsOf(filter));
  for (const Dim& dim : options.groups) {
    r.dimensionOf(x, dim);
    r.dimensionOf(filter, dim);
  }
  sliding.slide(taps, options.stride, options.dilation, options.padding);
  const Numbers after = sliding.expand(
      options.padding_after.values.empty() ? options.padding : options.padding_after, "padding", 0);
  const Numbers extra = sliding.expand(options.output_padding, "output_padding", 0);
  if (!transposed && llvm::sum_of(extra) != 0) r.fail("only conv_transpose has an output_padding");

  Dims dims = without(dimsOf(x), join(sliding.space, dimsOf(filter)));
  for (const auto [i, window] : llvm::enumerate(sliding.windows)) {
    dims.push_back({window.getDim(), transposed
                                         ? transposedSize(sliding, i, after[i], extra[i])
                                         : (sliding.roomOf(i, after[i]) / window.getStride()) + 1});
  }
  dims = join(join(dims, r.dimensions(options.groups)),
              without(dimsOf(filter), join(dimsOf(x), taps)));
  r.checkLimits(dims);
  return r.wrap(ConvolutionOp::create(
      r.b, typeOf(x).withDims(dims), transposed ? ConvolutionPart::input : ConvolutionPart::output,
      transposed ? filter : x, transposed ? x : filter, Value(), listOf(sliding.windows)));
}

/// Gives the result's type. With `namesTaps`, the windows are those of a convolution.
NamedType slidePool(Sliding& sliding, Value x, const PerDim& size, const PoolOptions& options,
                    bool namesTaps) {
  Recorder& r = sliding.r;
  Dims taps;
  for (const int64_t count : sliding.expand(size, "window's size", 1)) {
    taps.push_back(
        {namesTaps ? freshName(r.b.getContext(), join(dimsOf(x), taps), "pool tap") : nullptr,
         count});
  }
  if (entriesOf(taps) > kMaxDimensionSize)
    r.fail("a pool's window has at most {0} entries", kMaxDimensionSize);
  sliding.slide(taps, options.stride.values.empty() ? size : options.stride, options.dilation,
                options.padding);
  Dims dims(dimsOf(x));
  for (const auto [i, window] : llvm::enumerate(sliding.windows)) {
    const int64_t padding = window.getPadding(), stride = window.getStride();
    if (padding > window.getSize() / 2)
      r.fail("the padding is {0}, but must be at most half of the window's size", padding);
    int64_t steps = sliding.roomOf(i, padding + (options.ceil_mode ? stride - 1 : 0)) / stride;
    // A last window must begin before the far side's padding.
    if (options.ceil_mode && steps * stride >= sliding.space[i].size + padding) --steps;
    dims = replace(dims, window.getDim(), Dimension{window.getDim(), steps + 1});
  }
  return typeOf(x).withDims(dims);
}

/// How many taps of each window along `dim` lie within `size` positions and `margin` on each side.
Expr countWithin(Builder& b, WindowAttr window, Dimension dim, int64_t size, int64_t margin) {
  const int64_t padding = window.getPadding();
  if (margin >= padding &&
      ((dim.size - 1) * window.getStride()) - padding + window.getSize() <= size + margin) {
    return b.constant(static_cast<double>(window.getSize()), b.getF32Type());
  }
  const Expr first = b.iota(dim) * window.getStride() + -padding;
  const Expr end = apply<MinOp>(first + window.getSize(), first.literal(size + margin));
  return convert(end - apply<MaxOp>(first, first.literal(-margin)), b.getF32Type());
}

}  // namespace

Tensor conv(Tensor x, Tensor filter, const Shape& space, const ConvOptions& options, Where where) {
  return convolve(x, filter, space, options, /*transposed=*/false, where);
}

Tensor conv_transpose(Tensor x, Tensor filter, const Shape& space, const ConvOptions& options,
                      Where where) {
  return convolve(x, filter, space, options, /*transposed=*/true, where);
}

Tensor max_pool(Tensor x, const Shape& space, const PerDim& size, const PoolOptions& options,
                Where where) {
  Recorder& r = Recorder::at(where);
  const Value value = r.value(x, DType::f32, "the input");
  Sliding sliding(r, value, space);
  const NamedType type = slidePool(sliding, value, size, options, /*namesTaps=*/false);
  return r.wrap(MaxPoolOp::create(r.b, type, NamedType::get(r.b.getI32Type(), type.getDims()),
                                  value, listOf(sliding.windows))
                    .getResult());
}

/// A convolution of each channel by itself, with a power of two that any precision holds exactly.
Tensor avg_pool(Tensor x, const Shape& space, const PerDim& size, const PoolOptions& options,
                Where where) {
  Recorder& r = Recorder::at(where);
  const Value value = r.value(x, DType::f32, "the input");
  Sliding sliding(r, value, space);
  if (llvm::any_of(options.dilation.values, [](int64_t gap) { return gap != 1; }))
    r.fail("avg_pool takes no dilation");
  const NamedType type = slidePool(sliding, value, size, options, /*namesTaps=*/true);
  Dims filter;
  for (const Dimension dim : llvm::reverse(dimsOf(value))) {
    if (has(sliding.space, dim.name)) break;
    filter.insert(filter.begin(), dim);
  }
  constexpr int64_t kSmallestHalf = 1 << 14;
  const double weight =
      1.0 / std::min<int64_t>(llvm::PowerOf2Ceil(countTaps(sliding.windows)), kSmallestHalf);
  Expr count = r.b.constant(weight, r.b.getF32Type());
  for (const auto [i, window] : llvm::enumerate(sliding.windows)) {
    filter.insert(filter.begin() + i, {window.getTaps(), window.getSize()});
    count = count * countWithin(r.b, window, *lookUp(type.getDims(), window.getDim()),
                                sliding.space[i].size,
                                options.count_include_pad ? window.getPadding() : 0);
  }
  const Value weights = named::broadcast(r.b.constant(weight, r.b.getF32Type()), filter);
  return r.wrap(r.b(ConvolutionOp::create(r.b, type, ConvolutionPart::output, value, weights,
                                          Value(), listOf(sliding.windows))) /
                count);
}

Shape dims_of(Tensor x, const Shape& dims, Where where) {
  Recorder& r = Recorder::at(where);
  Shape shape;
  for (const auto [name, size] : presentDims(r, r.value(x), dims))
    shape.push_back({name.str(), size});
  return shape;
}

}  // namespace meshc
