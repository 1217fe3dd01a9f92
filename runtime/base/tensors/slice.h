// Which elements of a whole tensor one device holds. Initial values, weights, gradients and inputs
// all pass through this mapping.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "runtime/base/mesh.h"
#include "runtime/base/program.h"

namespace meshc::runtime {

/// The number of elements without padding.
int64_t whole_elements(std::span<const Dimension> dimensions);

/// How many rows a step takes.
inline int64_t examples_of(const Input& input) {
  return whole_elements(std::span(input.shape).first(input.example_rank));
}

/// The dimensions of one row.
inline std::span<const Dimension> row_shape(const Input& input) {
  return std::span(input.shape).subspan(input.example_rank);
}

inline int64_t row_length(const Input& input) { return whole_elements(row_shape(input)); }

/// The dimensions of one row of a prediction.
inline std::span<const Dimension> row_shape(const Output& prediction, const Function& function) {
  return std::span(prediction.shape).subspan(example_rank(function));
}

/// Elements that are consecutive both on the device and in one item of the whole tensor.
struct Run {
  int64_t local;  ///< The first one's index in the slice.
  int64_t item;
  int64_t first;  ///< Its index in the item.
  int64_t count;
};

class Slice {
 public:
  /// The first `item_rank` dimensions count items: the layers of a stack, or the rows of a batch.
  Slice(const Shape& shape, int item_rank, const Mesh& mesh, int rank);

  /// With padding.
  int64_t elements() const { return elements_; }
  /// How many devices hold the same slice, and this one's index among them.
  int replicas() const { return replicas_; }
  int replica() const { return replica_; }

  /// Visits, in order, all but the padding among the slice's elements [begin, end).
  template <class Visit>
  void for_each_run(int64_t begin, int64_t end, const Visit& visit) const {
    while (begin < end) {
      const Stretch stretch = stretch_at(begin);
      const int64_t count = std::min(stretch.count, end - begin);
      if (!stretch.is_padding) {
        visit(Run{.local = begin,
                  .item = stretch.whole / item_elements_,
                  .first = stretch.whole % item_elements_,
                  .count = count});
      }
      begin += count;
    }
  }

 private:
  /// A dimension, merged with the following ones that the device holds whole.
  struct Extent {
    int64_t size, local_size;
    /// The device holds `share` entries from `begin`, and again after each `period`.
    int64_t begin, share, period;

    int64_t index_of(int64_t local) const { return local / share * period + begin + local % share; }
  };
  struct Stretch {
    bool is_padding;
    int64_t whole, count;
  };

  /// The longest run, or piece of padding, that starts at this element of the slice.
  Stretch stretch_at(int64_t local) const;

  std::vector<Extent> extents_;
  int64_t item_elements_;
  int64_t elements_ = 1;
  int replicas_, replica_;
};

}  // namespace meshc::runtime
