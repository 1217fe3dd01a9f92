// Channels lie side by side in memory, and so make up the vectors.

#include "kernels/cpu/window_kernels.h"

#include <tuple>

#include "kernels/cpu/phase_rows.h"
#include "kernels/cpu/simd/halves.h"

namespace meshc::kernels::cpu {
namespace MESHC_SIMD {
namespace {

template <class T, size_t kCount>
using Line = std::array<T, kCount>;

constexpr auto kFromInput = []<class T>(Line<T, 4> x) {
  return Line<T, 4>{x[0] - x[2], x[1] + x[2], x[2] - x[1], x[1] - x[3]};
};
constexpr auto kFromFilter = []<class T>(Line<T, 3> x) {
  return Line<T, 4>{x[0], (x[0] + x[2] + x[1]) * 0.5F, (x[0] + x[2] - x[1]) * 0.5F, x[2]};
};
constexpr auto kFromOutput = []<class T>(Line<T, 2> x) {
  return Line<T, 4>{x[0], x[0] + x[1], x[0] - x[1], -x[1]};
};
constexpr auto kToFilter = []<class T>(Line<T, 4> x) {
  const T mean = (x[1] + x[2]) * 0.5F;
  return Line<T, 3>{x[0] + mean, (x[1] - x[2]) * 0.5F, mean + x[3]};
};
constexpr auto kToOutput = []<class T>(Line<T, 4> x) {
  return Line<T, 2>{x[0] + x[1] + x[2], x[1] - x[2] - x[3]};
};

template <class T, auto kTransform, size_t kFrom, size_t kTo>
[[gnu::always_inline]] inline void transform_at(const Square<const float, kFrom>& x,
                                                const Square<float, kTo>& y, int64_t channel) {
  Line<Line<T, kFrom>, kTo> half;
#pragma GCC unroll 4
  for (size_t j = 0; j < kFrom; ++j) {
    Line<T, kFrom> column;
    for (size_t i = 0; i < kFrom; ++i) column[i] = load_bytes<T>(x[(i * kFrom) + j] + channel);
    const Line<T, kTo> transformed = kTransform(column);
    for (size_t i = 0; i < kTo; ++i) half[i][j] = transformed[i];
  }
#pragma GCC unroll 4
  for (size_t i = 0; i < kTo; ++i) {
    const Line<T, kTo> row = kTransform(half[i]);
    for (size_t j = 0; j < kTo; ++j) store_bytes(y[(i * kTo) + j] + channel, row[j]);
  }
}

template <auto kTransform, size_t kFrom, size_t kTo>
[[gnu::flatten]] void transform(const Square<const float, kFrom>& x, const Square<float, kTo>& y,
                                int64_t channels) {
  int64_t c = 0;
  for (; c + kLanes <= channels; c += kLanes) transform_at<Vector, kTransform, kFrom, kTo>(x, y, c);
  for (; c < channels; ++c) transform_at<float, kTransform, kFrom, kTo>(x, y, c);
}

/// sums += a * b, where the sums are padded to whole vectors.
template <class T>
void add_products(float* sums, const T* a, const T* b, int64_t count) {
  for (int64_t c = 0; c < count; c += kLanes)
    store(sums + c, load(sums + c) + (load(a + c, count - c) * load(b + c, count - c)));
}

constexpr int64_t kChannelRun = 256;

void depthwise(const Phase& phase, int64_t groups, ConstElements from, const void* filter,
               Elements to) {
  from.visit([&]<class T>(const T* input) {
    const auto convolve = [&](int64_t, const PhaseRow& row) {
      for (int64_t first = 0; first < groups; first += kChannelRun) {
        const int64_t count = std::min(kChannelRun, groups - first);
        float sums[kChannelRun];
        std::fill_n(sums, padded(count), 0);
        phase.for_each_tap([&](const WindowIndex& tap) {
          const int64_t position = phase.read(row, tap);
          if (position < 0) return;
          add_products(sums, input + (position * groups) + first,
                       static_cast<const T*>(filter) + (phase.number_of(tap) * groups) + first,
                       count);
        });
        write_rows({sums, 0}, 1, count, {{to + ((phase.written(row) * groups) + first)}});
      }
    };
    for_each_row(phase, 0, phase.rows(), phase.taps() * padded(groups) / 4, convolve);
  });
}

/// Runs of positions are summed apart, so that no f32 sum grows long, and then added in order.
void depthwise_gradient(const Phase& phase, int64_t groups, ConstElements input, const void* output,
                        float* filter, std::span<float> room) {
  constexpr int64_t kRunRows = 256;
  const int64_t entries = phase.taps() * groups, runs = parts_of(phase.rows(), kRunRows),
                most = std::ssize(room) / entries;
  const auto sum_run = [&]<class T>(const T* x, int64_t run, float* part) {
    const int64_t begin = run * kRunRows, end = std::min(begin + kRunRows, phase.rows());
    for (int64_t first = 0; first < groups; first += kChannelRun) {
      const int64_t count = std::min(kChannelRun, groups - first);
      phase.for_each_tap([&](const WindowIndex& tap) {
        float sums[kChannelRun] = {};
        PhaseRow row = row_of(phase, begin);
        for (int64_t i = begin; i < end; ++i, advance(phase, row)) {
          if (const int64_t position = phase.read(row, tap); position >= 0) {
            add_products(sums, x + (position * groups) + first,
                         static_cast<const T*>(output) + (i * groups) + first, count);
          }
        }
        std::copy_n(sums, count, part + (phase.number_of(tap) * groups) + first);
      });
    }
  };
  for (int64_t first = 0; first < runs; first += most) {
    const int64_t count = std::min(most, runs - first);
    parallel_for(count, kRunRows * entries / 4, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i)
        input.visit([&](const auto* x) { sum_run(x, first + i, &room[i * entries]); });
    });
    parallel_for(entries, count, [&](int64_t begin, int64_t end) {
      for (int64_t entry = begin; entry < end; ++entry) {
        double sum = first == 0 ? 0 : filter[entry];
        for (int64_t i = 0; i < count; ++i) sum += room[(i * entries) + entry];
        filter[entry] = static_cast<float>(sum);
      }
    });
  }
}

void keep_larger(const float* __restrict x, int32_t tap, float* __restrict largest,
                 int32_t* __restrict taps, int64_t channels) {
  for (int64_t c = 0; c < channels; ++c) {
    const bool wins = !(x[c] <= largest[c]) & !__builtin_isnan(largest[c]);
    taps[c] = wins ? tap : taps[c];
    largest[c] = wins ? x[c] : largest[c];
  }
}

void max_pool(const Pool& shape, const float* input, float* output, int32_t* taps) {
  const Phase phase = forward_phase(shape.windows);
  const int64_t channels = shape.channels;
  const auto pool = [&](int64_t i, const PhaseRow& row) {
    std::fill_n(output + (i * channels), channels, -kInfinity);
    std::fill_n(taps + (i * channels), channels, -1);
    phase.for_each_tap([&](const WindowIndex& tap) {
      if (const int64_t position = phase.read(row, tap); position >= 0) {
        keep_larger(input + (position * channels), static_cast<int32_t>(phase.number_of(tap)),
                    output + (i * channels), taps + (i * channels), channels);
      }
    });
  };
  for_each_row(phase, 0, phase.rows(), phase.taps() * padded(channels) / 4, pool);
}

void add_chosen(const float* __restrict g, const int32_t* __restrict taps, int32_t tap,
                float* __restrict sums, int64_t channels) {
  for (int64_t c = 0; c < channels; ++c) {
    const float term = g[c];
    sums[c] += taps[c] == tap ? term : 0;
  }
}

void max_pool_gradient(const Pool& shape, const float* output, const int32_t* taps, float* input) {
  const int64_t channels = shape.channels;
  for_each_phase(shape.windows, /*transposed=*/true, [&](const Phase& phase) {
    const auto collect = [&](int64_t, const PhaseRow& row) {
      float* sums = input + (phase.written(row) * channels);
      std::fill_n(sums, channels, 0);
      phase.for_each_tap([&](const WindowIndex& tap) {
        if (const int64_t position = phase.read(row, tap); position >= 0) {
          add_chosen(output + (position * channels), taps + (position * channels),
                     static_cast<int32_t>(phase.number_of(tap)), sums, channels);
        }
      });
    };
    for_each_row(phase, 0, phase.rows(), (1 + phase.taps()) * padded(channels) / 4, collect);
  });
}

}  // namespace
}  // namespace MESHC_SIMD

template <>
WindowKernels window_kernels<InstructionSet::MESHC_SIMD>() {
  using namespace MESHC_SIMD;
  // The sets that multiply bf16 leave this to the one before them.
  if constexpr (kSet > InstructionSet::avx512) return window_kernels<InstructionSet::avx512>();
  return {transform<kFromInput, 4, 4>,
          transform<kFromFilter, 3, 4>,
          transform<kFromOutput, 2, 4>,
          transform<kToFilter, 4, 3>,
          transform<kToOutput, 4, 2>,
          depthwise,
          depthwise_gradient,
          max_pool,
          max_pool_gradient};
}

}  // namespace meshc::kernels::cpu
