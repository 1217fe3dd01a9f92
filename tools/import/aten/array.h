// Tensors as PyTorch has them: with axes in an order, which broadcast from the right.
#pragma once

#include <stdexcept>

#include "tools/import/graph/arithmetic.h"

namespace meshc::importer {

/// An op's shapes do not fit, which in a program that PyTorch has run means damage.
struct Misfit : std::runtime_error {
  using std::runtime_error::runtime_error;
};
void expect_fit(bool fits, const char* what = "its shapes do not fit");

/// An op is used in a way that has no translation.
struct Unsupported : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Where a slice has no end.
inline constexpr int64_t kOpenEnd = int64_t{1} << 41;

/// An export with one example hides which axes of size 1 are the batch. So it is translated with
/// this many, which no other size is a multiple of.
inline constexpr int64_t kMarkedBatch = 999'983;

struct Array {
  /// Its letters are among the axes.
  Term term;
  Letters axes;

  Graph& graph() const { return term.graph(); }
  Type type() const { return term->type; }
  int64_t rank() const { return std::ssize(axes); }
  Sizes sizes() const;
  /// These take an axis that may count from the end.
  int64_t position(int64_t axis) const;
  Letter axis(int64_t axis) const { return axes[position(axis)]; }
  int64_t size(int64_t axis) const { return graph().size(this->axis(axis)); }

  Array with(Term other) const { return {std::move(other), axes}; }
  Array as(Type type) const { return with(cast(term, type)); }
  /// With new letters, so that it can meet any other.
  Array apart() const;
  /// Its term, with `letters` for its axes. They are lined up from the right.
  Term at(const Letters& letters) const;
  /// The axes that matter to an op which treats each entry differently.
  Letters real_axes() const;
};

Letters new_axes(Graph& graph, const Sizes& sizes);
/// New letters for the shape that all of them broadcast to.
Letters common_axes(const std::vector<Array>& arrays);

Array reshaped(const Array& x, const Sizes& sizes);
Array permuted(const Array& x, const Sizes& order);
Array unsqueezed(const Array& x, int64_t axis);
/// Axes of size 1 take the given sizes.
Array expanded(const Array& x, const Sizes& sizes);
Array selected(const Array& x, int64_t axis, int64_t position);
Array sliced(const Array& x, int64_t axis, int64_t start, int64_t end, int64_t step = 1);
/// Negative amounts cut.
Array padded(const Array& x, int64_t axis, int64_t before, int64_t after, double fill);
Array concatenated(const std::vector<Array>& parts, int64_t axis);
/// The entries at `ids`, which vary along the new axis `letter`.
Array resampled(const Array& x, int64_t axis, Letter letter, const Term& ids);
/// The entries of `now`, with the gradient going to `before`, as after a write that autograd has
/// not seen.
Array written_unseen(const Array& before, const Array& now);
Array with_dropout(const Array& x, double rate);
/// `axis` as [parts, the rest].
Array divided(const Array& x, int64_t axis, int64_t parts);
/// The axes from `first` to `last` as one.
Array flattened(const Array& x, int64_t first, int64_t last);

}  // namespace meshc::importer
