#include "tests/emulator/tensor_cores.h"

#include <cuda_fp16.h>

#include <bit>
#include <cstring>
#include <vector>

#include "tests/emulator/machine.h"
#include "tests/emulator/memory.h"
#include "tests/emulator/order.h"
#include "tests/emulator/threads.h"

namespace meshc::emulator {
namespace {

struct Load {
  uint32_t* to;
  const void* row;
  const void* code;
};

template <bool kTranspose>
void load_for_warp(void* const* lanes) {
  const auto load = [&](int lane) { return *static_cast<const Load*>(lanes[lane]); };
  const uint32_t last = actor.thread;
  uint16_t matrices[4][8][8];
  for (int lane = 0; lane < kWarp; ++lane) {
    const auto* row = static_cast<const uint32_t*>(load(lane).row);
    require(is_shared(row), "ldmatrix reads outside shared memory");
    require(reinterpret_cast<uintptr_t>(row) % 16 == 0, "ldmatrix reads a misaligned address");
    // A row goes to several lanes, so even its writer needs a barrier first.
    for (int half = 0; half < 2; ++half) {
      actor.thread = (last / kWarp * kWarp) + (lane % 8 * 4) + (2 * half);
      touch_shared(Use::read, row + (2 * half), 8, load(lane).code);
    }
    std::memcpy(matrices[lane / 8][lane % 8], row, 16);
  }
  actor.thread = last;
  for (int lane = 0; lane < kWarp; ++lane) {
    const int group = lane / 4;
    const int pair = lane % 4 * 2;
    for (int m = 0; m < 4; ++m) {
      const auto element = [&](int i) -> uint32_t {
        return kTranspose ? matrices[m][i][group] : matrices[m][group][i];
      };
      load(lane).to[m] = element(pair) | (element(pair + 1) << 16);
    }
  }
}

struct Fragments {
  float *upper, *lower;
  const uint32_t *a, *b;
};

const std::vector<float> kF16Values = [] {
  std::vector<float> values(1 << 16);
  for (int bits = 0; bits < 1 << 16; ++bits) {
    values[bits] = __half2float(__half_raw{static_cast<uint16_t>(bits)});
  }
  return values;
}();

/// Element i of a fragment, counted from the low half of its first register.
template <bool kIsBf16>
float element(const uint32_t* registers, int i) {
  const uint32_t bits = registers[i / 2] >> (i % 2 * 16) & 0xffff;
  return kIsBf16 ? std::bit_cast<float>(bits << 16) : kF16Values[bits];
}

template <bool kIsBf16>
void mma_for_warp(void* const* lanes) {
  const bool sound = --sound_mma_count >= 0;
  float a[16][16], b[16][8];
  for (int lane = 0; lane < kWarp; ++lane) {
    const Fragments& own = *static_cast<const Fragments*>(lanes[lane]);
    const int group = lane / 4;
    const int pair = lane % 4 * 2;
#pragma GCC unroll 8
    for (int i = 0; i < 8; ++i) {
      const int down = i / 2 % 2 * 8;
      const int across = i / 4 * 8;
      a[group + (sound ? down : across)][pair + (i % 2) + (sound ? across : down)] =
          element<kIsBf16>(own.a, i);
      if (i < 4) b[pair + (i % 2) + down][group] = element<kIsBf16>(own.b, i);
    }
  }
  float product[16][8] = {};
  for (int k = 0; k < 16; ++k) {
    for (int row = 0; row < 16; ++row) {
      for (int column = 0; column < 8; ++column) product[row][column] += a[row][k] * b[k][column];
    }
  }
  for (int lane = 0; lane < kWarp; ++lane) {
    const Fragments& own = *static_cast<const Fragments*>(lanes[lane]);
    for (int i = 0; i < 2; ++i) {
      own.upper[i] += product[lane / 4][(lane % 4 * 2) + i];
      own.lower[i] += product[(lane / 4) + 8][(lane % 4 * 2) + i];
    }
  }
}

}  // namespace

void load_matrices(bool transpose, uint32_t* to, const void* row, int line) {
  Load own{to, row, __builtin_return_address(0)};
  execute_as_warp(transpose ? load_for_warp<true> : load_for_warp<false>, &own, line);
}

void mma(bool is_bf16, float* upper, float* lower, const uint32_t* a, const uint32_t* b, int line) {
  Fragments own{upper, lower, a, b};
  execute_as_warp(is_bf16 ? mma_for_warp<true> : mma_for_warp<false>, &own, line);
}

}  // namespace meshc::emulator
