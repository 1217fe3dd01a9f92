#include "kernels/cpu/attention.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

#include "kernels/cpu/attention_entry.h"
#include "kernels/cpu/parallel.h"
#include "kernels/random.h"

namespace meshc::kernels::cpu {
namespace {

// Enough queries to repay packing the keys again for each task.
constexpr int64_t kTaskQueries = 384;

struct EntryKernels {
  decltype(&attend<InstructionSet::baseline>) forward;
  decltype(&differentiate_attention<InstructionSet::baseline>) backward;
};

EntryKernels kernels_for(InstructionSet instructions, const Attention& shape) {
  return with_instruction_set(instructions, shape.precision, [](auto set) {
    return EntryKernels{attend<set()>, differentiate_attention<set()>};
  });
}

/// An index into the batch dimensions. Unused ones stay 0.
class BatchIndex {
 public:
  int64_t& operator[](int dimension) { return index_[dimension]; }

  int64_t offset(const AttentionStrides& strides) const {
    return std::inner_product(index_.begin(), index_.end(), strides.batch, int64_t{0});
  }

  template <class T>
  T* locate(T* tensor, const AttentionStrides& strides) const {
    return tensor == nullptr ? nullptr : tensor + offset(strides);
  }

  /// Whether no earlier index has the same part of a tensor.
  bool is_first(const AttentionStrides& strides) const {
    for (int d = 0; d < kMaxAttentionBatchRank; ++d) {
      if (strides.batch[d] == 0 && index_[d] != 0) return false;
    }
    return true;
  }

 private:
  std::array<int64_t, kMaxAttentionBatchRank> index_{};
};

/// Numbers the indices of some of the batch dimensions, row-major.
class BatchRange {
 public:
  template <class Predicate>
  BatchRange(const Attention& shape, Predicate includes) {
    sizes_.fill(1);
    for (int d = 0; d < shape.batch_rank; ++d) {
      if (includes(d)) sizes_[d] = shape.batch[d];
      count_ *= sizes_[d];
    }
  }

  int64_t count() const { return count_; }

  /// `index`, moved along this range's dimensions to the position `number`.
  BatchIndex at(int64_t number, BatchIndex index = {}) const {
    for (int d = kMaxAttentionBatchRank - 1; number != 0; --d) {
      index[d] += number % sizes_[d];
      number /= sizes_[d];
    }
    return index;
  }

 private:
  std::array<int64_t, kMaxAttentionBatchRank> sizes_;
  int64_t count_ = 1;
};

AttentionEntry entry_at(const BatchIndex& index, const Attention& shape,
                        const AttentionInputs& inputs) {
  const bool drops = inputs.random_key != nullptr && shape.dropout > 0;
  const auto at = [&](const void* tensor, const AttentionStrides& strides) {
    return ConstElements{tensor, shape.precision} + index.offset(strides);
  };
  return {.shape = shape,
          .q = {at(inputs.q, shape.q), shape.queries, shape.depth, shape.q.query, 1},
          .k = {at(inputs.k, shape.k), shape.keys, shape.depth, shape.k.key, 1},
          .v = {at(inputs.v, shape.v), shape.keys, shape.value_depth, shape.v.key, 1},
          .mask = index.locate(inputs.mask, shape.mask),
          .first_key = index.locate(inputs.first_key, shape.first_key),
          .last_key = index.locate(inputs.last_key, shape.last_key),
          .bias = index.locate(inputs.bias, shape.bias),
          .random_rows = drops ? index.locate(inputs.random_rows, shape.random_rows) : nullptr,
          .random_stream = drops ? random_stream(*inputs.random_key, shape.random_id) : 0,
          .query_start = inputs.query_start != nullptr ? *inputs.query_start : 0,
          .key_start = inputs.key_start != nullptr ? *inputs.key_start : 0};
}

/// Whether entries along the batch dimension `d` add to the same gradient of q, k or v.
bool is_shared(const Attention& shape, int d) {
  return shape.d_q.batch[d] == 0 || shape.d_k.batch[d] == 0 || shape.d_v.batch[d] == 0;
}

/// The gradient of q, k or v. If it is in 16 bits and gets several terms, it is summed in f32 in
/// scratch memory, which has a place for each of its slices along the shared dimensions.
class OperandGradient {
 public:
  /// It takes its scratch memory from `floats` on, and adds its need to that.
  OperandGradient(const Attention& shape, const AttentionStrides& strides, int64_t rows,
                  int64_t depth, int64_t& floats)
      : strides_(strides),
        precision_(shape.precision),
        row_stride_(strides.query + strides.key),
        start_(floats),
        sums_stride_(row_stride_ == 0 ? 0 : round_up(depth, kLineFloats)) {
    int64_t size = sums_stride_ * (rows - 1) + round_up(depth, kLineFloats);
    bool has_terms = row_stride_ == 0 && rows > 1;
    for (int d = 0; d < shape.batch_rank; ++d) {
      if (strides.batch[d] == 0) {
        has_terms |= shape.batch[d] > 1;
      } else if (is_shared(shape, d)) {
        places_.batch[d] = std::exchange(size, size * shape.batch[d]);
      }
    }
    keeps_sums_ = has_terms && precision_ != Precision::f32;
    if (keeps_sums_) floats += size;
  }

  GradientSlice at(const BatchIndex& index, void* data, float* scratch) const {
    return {{Elements{data, precision_} + index.offset(strides_), row_stride_},
            {{keeps_sums_ ? scratch + start_ + index.offset(places_) : nullptr}, sums_stride_},
            index.is_first(strides_)};
  }

 private:
  AttentionStrides strides_, places_{};
  Precision precision_;
  int64_t row_stride_, start_, sums_stride_;
  bool keeps_sums_;
};

struct Gradients {
  explicit Gradients(const Attention& shape)
      : shape(shape),
        d_q(shape, shape.d_q, shape.queries, shape.depth, floats),
        d_k(shape, shape.d_k, shape.keys, shape.depth, floats),
        d_v(shape, shape.d_v, shape.keys, shape.value_depth, floats) {}

  EntryGradients at(const BatchIndex& index, const AttentionGradients& all, float* scratch) const {
    return {.lse = index.locate(all.lse, shape.lse),
            .out = ConstElements{all.out, shape.precision} + index.offset(shape.out),
            .d_out = ConstElements{all.d_out, shape.precision} + index.offset(shape.d_out),
            .d_q = d_q.at(index, all.d_q, scratch),
            .d_k = d_k.at(index, all.d_k, scratch),
            .d_v = d_v.at(index, all.d_v, scratch),
            .d_bias = index.locate(all.d_bias, shape.d_bias),
            .is_first_of_bias = index.is_first(shape.d_bias)};
  }

  const Attention& shape;
  /// Of scratch memory.
  int64_t floats = 0;
  OperandGradient d_q, d_k, d_v;
};

int64_t elements_per_query(const Attention& shape) {
  return shape.keys * (1 + (shape.depth + shape.value_depth) / kMultiplyAddsPerElement);
}

}  // namespace

TiledAttention::TiledAttention(std::span<const Attention> shapes, InstructionSet instructions)
    : instructions_(instructions) {
  int64_t unrounded = 0;
  for (const Attention& shape : shapes) unrounded = std::max(unrounded, Gradients(shape).floats);
  scratch_.reserve(thread_count());
  for (int thread = 0; thread < thread_count(); ++thread) scratch_.emplace_back(shapes, unrounded);
}

void TiledAttention::forward(const Attention& shape, const AttentionInputs& inputs, void* out,
                             float* lse) {
  const EntryKernels kernels = kernels_for(instructions_, shape);
  const BatchRange entries(shape, [](int) { return true; });
  const int64_t parts = (shape.queries + kTaskQueries - 1) / kTaskQueries;
  const int64_t task_elements = shape.queries / parts * elements_per_query(shape);
  parallel_for(entries.count() * parts, task_elements, [&](int64_t begin, int64_t end) {
    for (int64_t task = begin; task < end; ++task) {
      const BatchIndex index = entries.at(task / parts);
      const int64_t first_query = task % parts * kTaskQueries;
      // Where only v has a dimension, entries on different threads have the same lse.
      float* own_lse = index.is_first(shape.lse) ? index.locate(lse, shape.lse) : nullptr;
      kernels.forward(entry_at(index, shape, inputs), first_query,
                      std::min(first_query + kTaskQueries, shape.queries),
                      Elements{out, shape.precision} + index.offset(shape.out), own_lse,
                      scratch_[thread_index()]);
    }
  });
}

void TiledAttention::backward(const Attention& shape, const AttentionInputs& inputs,
                              const AttentionGradients& gradients) {
  // If all keys are one, their gradients cancel, and would not if d_s were rounded to bf16.
  const bool sums_keys = shape.d_k.key == 0 && shape.keys > 1;
  const EntryKernels kernels = kernels_for(
      sums_keys ? std::min(instructions_, InstructionSet::avx512) : instructions_, shape);
  const Gradients places(shape);
  // Entries that add to the same gradient stay in one task, which takes them in order. Those that
  // share one of q, k or v follow each other.
  const auto shares_bias = [&](int d) {
    return gradients.d_bias != nullptr && shape.d_bias.batch[d] == 0;
  };
  const BatchRange inner(shape, [&](int d) { return is_shared(shape, d); });
  const BatchRange outer(shape, [&](int d) { return !is_shared(shape, d) && shares_bias(d); });
  const BatchRange tasks(shape, [&](int d) { return !is_shared(shape, d) && !shares_bias(d); });
  const int64_t terms = inner.count() * outer.count();
  const int64_t task_elements = 2 * terms * shape.queries * elements_per_query(shape);
  parallel_for(tasks.count(), task_elements, [&](int64_t begin, int64_t end) {
    const AttentionScratch& scratch = scratch_[thread_index()];
    for (int64_t task = begin; task < end; ++task) {
      for (int64_t term = 0; term < terms; ++term) {
        const BatchIndex index =
            inner.at(term % inner.count(), outer.at(term / inner.count(), tasks.at(task)));
        kernels.backward(entry_at(index, shape, inputs),
                         places.at(index, gradients, scratch.unrounded), scratch);
      }
    }
  });
}

}  // namespace meshc::kernels::cpu
