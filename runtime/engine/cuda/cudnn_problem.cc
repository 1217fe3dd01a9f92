#include "runtime/engine/cuda/cudnn_problem.h"

#include <algorithm>
#include <span>
#include <vector>

#include "runtime/base/messages.h"

namespace meshc::runtime::cuda {
namespace {

using kernels::Attention;
using kernels::AttentionStrides;
using Strides = std::array<int64_t, kernels::cuda::PlainTensors::kCount>;

constexpr kernels::cuda::PerTensor<bool> kIsOfKeys{.k = true, .v = true, .d_k = true, .d_v = true};

std::array<AttentionStrides, Strides().size()> strides_of(const Attention& shape) {
  return {shape.q,     shape.k,   shape.v,   shape.out, shape.lse,
          shape.d_out, shape.d_q, shape.d_k, shape.d_v};
}

/// A batch dimension, and each tensor's stride along it.
struct Axis {
  int64_t size = 1;
  Strides strides{};

  /// Whether keys and values lack it.
  bool is_group() const { return strides[1] == 0; }

  /// Whether this continues `inner` in each tensor that has that.
  bool encloses(const Axis& inner) const {
    return std::ranges::equal(strides, inner.strides, [&](int64_t own, int64_t other) {
      return other == 0 || own == inner.size * other;
    });
  }
};

/// Those of more than one entry, with neighbours in memory joined unless only one is a group.
std::vector<Axis> axes_of(const Attention& shape, size_t tensors) {
  std::vector<Axis> axes;
  for (int d = 0; d < shape.batch_rank; ++d) {
    if (shape.batch[d] == 1) continue;
    Axis axis{shape.batch[d]};
    for (size_t i = 0; i < tensors; ++i) axis.strides[i] = strides_of(shape)[i].batch[d];
    for (size_t i = 0; i < tensors; ++i) {
      if ((axis.strides[i] == 0) != (axis.is_group() && kIsOfKeys.all()[i])) {
        fail("its keys and values are shared in different ways");
      }
    }
    if (!axes.empty() && axes.back().is_group() == axis.is_group() && axes.back().encloses(axis)) {
      axis.size *= axes.back().size;
      axes.pop_back();
    }
    axes.push_back(axis);
  }
  return axes;
}

/// Removes the last axis, if it is wanted.
Axis take_last(std::vector<Axis>& axes, auto is_wanted) {
  if (axes.empty() || !is_wanted(axes.back())) return {};
  const Axis last = axes.back();
  axes.pop_back();
  return last;
}

}  // namespace

CudnnProblem cudnn_problem(const Attention& shape, bool repeatable) {
  using kernels::cuda::PlainTensors;
  const bool backward = shape.workspace_bytes != 0;
  std::vector<Axis> axes = axes_of(shape, backward ? PlainTensors::kCount : PlainTensors::kForward);
  const Axis group = take_last(axes, [](const Axis& axis) { return axis.is_group(); });
  const Axis heads =
      take_last(axes, [&](const Axis& axis) { return !axis.is_group() && axis.encloses(group); });
  const Axis batch = take_last(axes, [](const Axis& axis) { return !axis.is_group(); });
  if (!axes.empty() || shape.queries == 1 || shape.keys == 1 || shape.scale <= 0) {
    fail("it is not over sequences and heads, with several queries and keys and a positive scale");
  }

  const auto of = [&](size_t i) {
    const bool of_keys = kIsOfKeys.all()[i];
    const AttentionStrides given = strides_of(shape)[i];
    HeadStrides strides{batch.strides[i],
                        of_keys || group.size == 1 ? heads.strides[i] : group.strides[i],
                        given.query + given.key};
    // cuDNN checks the stride of a side of size 1 too.
    const int64_t rows = strides.row * (of_keys ? shape.keys : shape.queries);
    const int64_t head_count = heads.size * (of_keys ? 1 : group.size);
    if (strides.head == 0) strides.head = rows;
    if (strides.batch == 0) strides.batch = std::max(rows, strides.head * head_count);
    return strides;
  };
  const CudnnProblem problem{
      .precision = shape.precision,
      .batch = batch.size,
      .heads = heads.size * group.size,
      .key_heads = heads.size,
      .queries = shape.queries,
      .keys = shape.keys,
      .depth = shape.depth,
      .scale = shape.scale,
      .causal = shape.causal,
      .backward = backward,
      .repeatable = repeatable,
      .strides = {of(0), of(1), of(2), of(3), of(4), of(5), of(6), of(7), of(8)}};
  // Many versions ignore these strides.
  const HeadStrides lse = problem.strides.lse;
  if (lse.row != 1 || lse.head != shape.queries || lse.batch != problem.heads * lse.head) {
    fail("its logsumexps are not in the order of sequences, heads and queries");
  }
  return problem;
}

}  // namespace meshc::runtime::cuda
