#include "kernels/cpu/attention.h"

#include <algorithm>
#include <array>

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

template <InstructionSet kSet>
constexpr EntryKernels kKernelsFor = {attend<kSet>, differentiate_attention<kSet>};

EntryKernels kernels_for([[maybe_unused]] InstructionSet instructions) {
#ifdef __x86_64__
  if (instructions == InstructionSet::avx512) return kKernelsFor<InstructionSet::avx512>;
  if (instructions == InstructionSet::avx2) return kKernelsFor<InstructionSet::avx2>;
#endif
  return kKernelsFor<InstructionSet::baseline>;
}

/// An index into the batch dimensions. Unused ones stay 0.
class BatchIndex {
 public:
  int64_t& operator[](int dimension) { return index_[dimension]; }

  template <class T>
  T* locate(T* tensor, const AttentionStrides& strides) const {
    if (tensor == nullptr) return nullptr;
    for (int d = 0; d < kMaxAttentionBatchRank; ++d) tensor += index_[d] * strides.batch[d];
    return tensor;
  }

  /// Whether no earlier index has the same part of a tensor.
  bool is_first(const AttentionStrides& strides) const {
    for (int d = 0; d < kMaxAttentionBatchRank; ++d) {
      if (strides.batch[d] == 0 && index_[d] != 0) return false;
    }
    return true;
  }

  GradientSlice slice(float* gradient, const AttentionStrides& strides) const {
    return {locate(gradient, strides), is_first(strides)};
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
  return {.shape = shape,
          .q = index.locate(inputs.q, shape.q),
          .k = index.locate(inputs.k, shape.k),
          .v = index.locate(inputs.v, shape.v),
          .mask = index.locate(inputs.mask, shape.mask),
          .bias = index.locate(inputs.bias, shape.bias),
          .random_rows = drops ? index.locate(inputs.random_rows, shape.random_rows) : nullptr,
          .random_stream = drops ? random_stream(*inputs.random_key, shape.random_id) : 0,
          .query_start = inputs.query_start != nullptr ? *inputs.query_start : 0,
          .key_start = inputs.key_start != nullptr ? *inputs.key_start : 0};
}

EntryGradients gradients_at(const BatchIndex& index, const Attention& shape,
                            const AttentionGradients& gradients) {
  return {.lse = index.locate(gradients.lse, shape.lse),
          .delta = index.locate(gradients.delta, shape.delta),
          .d_out = index.locate(gradients.d_out, shape.out),
          .d_q = index.slice(gradients.d_q, shape.d_q),
          .d_k = index.slice(gradients.d_k, shape.d_k),
          .d_v = index.slice(gradients.d_v, shape.d_v),
          .d_bias = index.slice(gradients.d_bias, shape.d_bias)};
}

int64_t elements_per_query(const Attention& shape) {
  return shape.keys * (1 + (shape.depth + shape.value_depth) / kMultiplyAddsPerElement);
}

}  // namespace

TiledAttention::TiledAttention(std::span<const Attention> shapes, InstructionSet instructions)
    : instructions_(instructions) {
  scratch_.reserve(thread_count());
  for (int thread = 0; thread < thread_count(); ++thread) scratch_.emplace_back(shapes);
}

void TiledAttention::forward(const Attention& shape, const AttentionInputs& inputs, float* out,
                             float* lse) {
  const EntryKernels kernels = kernels_for(instructions_);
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
                      index.locate(out, shape.out), own_lse, scratch_[thread_index()]);
    }
  });
}

void TiledAttention::backward(const Attention& shape, const AttentionInputs& inputs,
                              const AttentionGradients& gradients) {
  const EntryKernels kernels = kernels_for(instructions_);
  // Entries that add to the same gradient stay in one task, which takes them in order.
  const auto is_summed = [&](int d) {
    return shape.d_q.batch[d] == 0 || shape.d_k.batch[d] == 0 || shape.d_v.batch[d] == 0 ||
           (gradients.d_bias != nullptr && shape.d_bias.batch[d] == 0);
  };
  const BatchRange summed(shape, is_summed);
  const BatchRange tasks(shape, [&](int d) { return !is_summed(d); });
  const int64_t task_elements = 2 * summed.count() * shape.queries * elements_per_query(shape);
  parallel_for(tasks.count(), task_elements, [&](int64_t begin, int64_t end) {
    for (int64_t task = begin; task < end; ++task) {
      for (int64_t term = 0; term < summed.count(); ++term) {
        const BatchIndex index = summed.at(term, tasks.at(task));
        kernels.backward(entry_at(index, shape, inputs), gradients_at(index, shape, gradients),
                         scratch_[thread_index()]);
      }
    }
  });
}

}  // namespace meshc::kernels::cpu
