// Convolutions as products whose left factor, the patches, is never stored: a block looks up each
// entry of its tile in the input.
#pragma once

#include <span>

#include "kernels/cuda/block_product.cuh"
#include "kernels/cuda/phase_walk.cuh"

namespace meshc::kernels::cuda {

/// A phase of a convolution. A patch's terms count the phase's taps, and the channels that it
/// reads.
struct ConvolutionWalk : PhaseWalk {
  ConvolutionWalk(const PhaseWalk& walk, const Convolution& shape)
      : PhaseWalk(walk),
        groups(shape.groups),
        read(shape.read),
        written(shape.written),
        rows(phase.rows()),
        terms(phase.taps() * shape.read),
        channels_(shape.read) {}

  /// Null in the padding.
  template <class Float>
  __device__ const Float* patch_entry(const Float* from, int64_t group, int64_t number,
                                      int64_t term) const {
    const int64_t channel = channels_.take(term), position = phase.read(row(number), tap(term));
    return position < 0 ? nullptr : from + (((position * groups) + group) * read) + channel;
  }

  template <class Float>
  __device__ Float* filter_row(Float* filter, int64_t group, int64_t term) const {
    const int64_t channel = channels_.take(term);
    return filter +
           (((((phase.number_of(tap(term)) * read) + channel) * groups) + group) * written);
  }

  template <class Float>
  __device__ Float* result_row(Float* to, int64_t group, int64_t number) const {
    return to + (((phase.written(row(number)) * groups) + group) * written);
  }

  int64_t groups, read, written, rows, terms;

 private:
  Divisor channels_;
};

template <class Block, class In, class Out>
__global__ void __launch_bounds__(Block::kThreads, 2)
    convolution_kernel(ConvolutionWalk walk, const In* from, const In* filter, Out* to) {
  __shared__ typename Block::Memory memory;
  int64_t group = blockIdx.x;
  const int64_t column = take_index(group, divide_up(walk.written, Block::kSide)) * Block::kSide;
  const int64_t first = take_index(group, divide_up(walk.rows, Block::kSide)) * Block::kSide;
  Block::run_looking_up(
      memory, [&](int i, int64_t term) { return walk.patch_entry(from, group, first + i, term); },
      [&](int j, int64_t term) { return walk.filter_row(filter, group, term) + column + j; }, from,
      {tile_size(first, walk.rows, Block::kSide), tile_size(column, walk.written, Block::kSide)},
      walk.terms,
      [&](int i, int j, float sum) {
        walk.result_row(to, group, first + i)[column + j] = narrow<Out>(sum);
      });
}

/// Each run of `part_rows` positions adds up to a filter of its own, in `parts`.
template <class Block, class In>
__global__ void __launch_bounds__(Block::kThreads, 2)
    filter_gradient_kernel(ConvolutionWalk walk, int64_t part_rows, const In* input,
                           const In* output, float* parts) {
  __shared__ typename Block::Memory memory;
  int64_t part = blockIdx.x;
  const int64_t column = take_index(part, divide_up(walk.written, Block::kSide)) * Block::kSide;
  const int64_t term = take_index(part, divide_up(walk.terms, Block::kSide)) * Block::kSide;
  const int64_t group = take_index(part, walk.groups), line = walk.groups * walk.written;
  const int64_t first = part * part_rows, corner = (group * walk.written) + column;
  Block::run_looking_up(
      memory,
      [&](int i, int64_t row) { return walk.patch_entry(input, group, first + row, term + i); },
      [&](int j, int64_t row) { return output + ((first + row) * line) + corner + j; }, input,
      {tile_size(term, walk.terms, Block::kSide), tile_size(column, walk.written, Block::kSide)},
      walk.rows - first < part_rows ? walk.rows - first : part_rows,
      [&](int i, int j, float sum) {
        parts[(((part * walk.terms) + term + i) * line) + corner + j] = sum;
      });
}

/// For groups of one channel, which would leave a tile nearly empty.
template <class In, class Out>
__global__ void __launch_bounds__(kEntryThreads)
    depthwise_kernel(ConvolutionWalk walk, const In* from, const In* filter, Out* to) {
  int64_t number = entry_index();
  const int64_t group = take_index(number, walk.groups);
  if (number >= walk.rows) return;
  const PhaseRow row = walk.row(number);
  float sum = 0;
  walk.phase.for_each_tap([&](const WindowIndex& tap) {
    const int64_t position = walk.phase.read(row, tap);
    if (position < 0) return;
    sum += widen(from[(position * walk.groups) + group]) *
           widen(filter[(walk.phase.number_of(tap) * walk.groups) + group]);
  });
  to[(walk.phase.written(row) * walk.groups) + group] = narrow<Out>(sum);
}

template <class In>
__global__ void __launch_bounds__(kEntryThreads)
    depthwise_gradient_kernel(ConvolutionWalk walk, int64_t part_rows, const In* input,
                              const In* output, float* parts) {
  int64_t part = entry_index();
  const int64_t group = take_index(part, walk.groups);
  const WindowIndex tap = walk.tap(take_index(part, walk.terms));
  const int64_t first = part * part_rows;
  if (first >= walk.rows) return;
  float sum = 0;
  for (int64_t row = first; row < first + part_rows && row < walk.rows; ++row) {
    const int64_t position = walk.phase.read(walk.row(row), tap);
    if (position < 0) continue;
    sum +=
        widen(input[(position * walk.groups) + group]) * widen(output[(row * walk.groups) + group]);
  }
  parts[entry_index()] = sum;
}

template <int kThreads>
__global__ void __launch_bounds__(kThreads)
    add_parts_kernel(const float* parts, int64_t count, int64_t entries, float* sums) {
  const int64_t entry = entry_index();
  if (entry >= entries) return;
  double sum = 0;
  for (int64_t part = 0; part < count; ++part) sum += parts[(part * entries) + entry];
  sums[entry] = static_cast<float>(sum);
}

inline bool is_depthwise(const Convolution& shape) { return shape.read == 1 && shape.written == 1; }

/// Calls `use` with the block that suits these operands. `kIsDeep`: the patches' terms are summed.
template <bool kIsDeep, class In, class Use>
cudaError_t with_convolution_block(const Convolution& shape, const In* a, const In* b, Use use) {
  if constexpr (kHasTensorCores && sizeof(In) == 2) {
    const auto addresses = reinterpret_cast<uintptr_t>(a) | reinterpret_cast<uintptr_t>(b);
    if ((shape.read | shape.written) % 8 == 0 && addresses % 16 == 0)
      return use(TensorBlock<In, kIsDeep, false>());
  }
  return use(GeneralLookupBlock<In, kIsDeep>());
}

template <class In, class Out>
[[nodiscard]] cudaError_t convolution(const Convolution& shape, const In* from, const In* filter,
                                      Out* to, cudaStream_t stream) {
  return launch_phases(shape.windows, shape.transposed, [&](const PhaseWalk& phase) {
    const ConvolutionWalk walk(phase, shape);
    if (is_depthwise(shape)) {
      return launch_grid(depthwise_kernel<In, Out>, entry_grid(walk.rows * walk.groups), stream,
                         walk, from, filter, to);
    }
    return with_convolution_block<true>(shape, from, filter, [&]<class Block>(Block) {
      const int64_t tiles =
          walk.groups * divide_up(walk.rows, Block::kSide) * divide_up(walk.written, Block::kSide);
      return launch_grid(convolution_kernel<Block, In, Out>, {tiles, Block::kThreads}, stream, walk,
                         from, filter, to);
    });
  });
}

/// A filter has too few tiles to fill a GPU, so the positions are summed in parts, as many as
/// `workspace` holds, and those in order.
template <class In>
[[nodiscard]] cudaError_t filter_gradient(const Convolution& shape, const In* input,
                                          const In* output, float* filter,
                                          std::span<std::byte> workspace, cudaStream_t stream) {
  constexpr int64_t kFewestPartRows = 256, kMostParts = 1024;
  const ConvolutionWalk walk(PhaseWalk(forward_phase(shape.windows)), shape);
  const int64_t entries = walk.terms * walk.groups * walk.written;
  const int64_t room = std::ssize(workspace) / int64_t{sizeof(float)} / entries;
  const int64_t part_rows =
      std::max(divide_up(walk.rows, std::clamp<int64_t>(room, 1, kMostParts)), kFewestPartRows);
  const int64_t count = divide_up(walk.rows, part_rows);
  float* parts = count == 1 ? filter : reinterpret_cast<float*>(workspace.data());
  const auto multiply = [&]<class Block>(Block) {
    const int64_t tiles = count * walk.groups * divide_up(walk.terms, Block::kSide) *
                          divide_up(walk.written, Block::kSide);
    return launch_grid(filter_gradient_kernel<Block, In>, {tiles, Block::kThreads}, stream, walk,
                       part_rows, input, output, parts);
  };
  const cudaError_t status =
      is_depthwise(shape) ? launch_grid(depthwise_gradient_kernel<In>, entry_grid(count * entries),
                                        stream, walk, part_rows, input, output, parts)
                          : with_convolution_block<false>(shape, input, output, multiply);
  if (status != cudaSuccess || count == 1) return status;
  return launch_grid(add_parts_kernel<kEntryThreads>, entry_grid(entries), stream,
                     static_cast<const float*>(parts), count, entries, filter);
}

}  // namespace meshc::kernels::cuda
