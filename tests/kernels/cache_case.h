// Seeded attention to a cache, and its results from plain loops over the sequences that it holds.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <random>
#include <vector>

#include "kernels/shapes.h"

namespace meshc::kernels::testing {

/// The ring starts before or within this device's entries. Numbers are exact in every precision.
class CacheCase {
 public:
  CacheCase(uint64_t seed, Precision precision) : random_(seed) {
    shape = {.precision = precision, .rows = between(1, 3), .tokens = between(1, 3)};
    shape.beams = between(1, 3), shape.heads = between(1, 2), shape.group = between(1, 2);
    shape.entries = between(1, 150), shape.depth = between(1, 70), shape.scale = 0.25;
    shape.value_depth = seed % 8 == 7 ? between(513, 530) : between(1, 140);
    ring = {static_cast<int32_t>(between(-5, 5)), static_cast<int32_t>(between(1, 150))};
    shape.positions = ring[1] + between(0, 40);
    shape.first_key = shape.last_key = {.row = shape.tokens, .token = 1};
    shape.mask = {.row = shape.entries, .entry = 1};
    shape.bias = {.head = shape.group * shape.entries, .member = shape.entries, .entry = 1};
    const int64_t tokens = shape.rows * shape.tokens, queries = tokens * shape.heads * shape.group;
    const int64_t entries = shape.rows * shape.beams * shape.heads * shape.entries;
    q = eighths(queries * shape.depth), k = eighths(entries * shape.depth);
    v = eighths(entries * shape.value_depth);
    bias = eighths(shape.heads * shape.group * shape.entries);
    for (int64_t i = 0; i < shape.rows * shape.entries; ++i) mask.push_back(between(0, 4) > 0);
    for (int64_t row = 0; row < shape.rows; ++row)
      slots.push_back(between(0, shape.rows - 1) - row);
    for (int64_t i = 0; i < tokens * shape.positions; ++i)
      lineage.push_back(between(0, shape.beams - 1));
    for (int64_t token = 0; token < tokens; ++token) {
      last_key.push_back(between(-1, shape.positions - 1));
      first_key.push_back(last_key.back() + 1 - between(0, ring[1]));
    }
    for (int64_t query = 0; query < queries; ++query) attend(query);
  }

  /// The largest error of `actual`, where infinities must agree.
  static double error(const std::vector<float>& actual, const std::vector<float>& expected) {
    double largest = 0;
    for (size_t i = 0; i < expected.size(); ++i) {
      const double gap = actual[i] == expected[i] ? 0 : std::abs(actual[i] - expected[i]);
      largest = std::max(largest, std::isnan(gap) ? INFINITY : gap);
    }
    return largest;
  }

  CachedAttention shape;
  /// Its start and its size.
  std::vector<int32_t> ring;
  std::vector<int32_t> slots, lineage, first_key, last_key;
  std::vector<uint8_t> mask;
  std::vector<float> bias, q, k, v, out, lse;

 private:
  int64_t between(int64_t low, int64_t high) {
    return low + static_cast<int64_t>(random_() % (high - low + 1));
  }

  std::vector<float> eighths(int64_t count) {
    std::vector<float> all(count);
    for (float& value : all) value = between(-8, 8) / 8.0F;
    return all;
  }

  void attend(int64_t query) {
    const int64_t head = query / shape.group % shape.heads;
    const int64_t token = query / shape.group / shape.heads, row = token / shape.tokens;
    std::vector<double> sums(shape.value_depth);
    double total = 0;
    for (int64_t position = std::max(first_key[token], 0); position <= last_key[token];
         ++position) {
      const int64_t own = ring[0] + (position % ring[1]);
      if (own < 0 || own >= shape.entries || mask[(row * shape.entries) + own] == 0) continue;
      const int64_t beam =
          ((row + slots[row]) * shape.beams) + lineage[(token * shape.positions) + position];
      const int64_t entry = (((beam * shape.heads) + head) * shape.entries) + own;
      double score = bias[(query % (shape.heads * shape.group) * shape.entries) + own];
      for (int64_t i = 0; i < shape.depth; ++i)
        score += shape.scale * q[(query * shape.depth) + i] * k[(entry * shape.depth) + i];
      total += std::exp(score);
      for (int64_t i = 0; i < shape.value_depth; ++i)
        sums[i] += std::exp(score) * v[(entry * shape.value_depth) + i];
    }
    for (const double sum : sums) out.push_back(total == 0 ? 0 : sum / total);
    lse.push_back(std::log(total));
  }

  std::mt19937_64 random_;
};

}  // namespace meshc::kernels::testing
