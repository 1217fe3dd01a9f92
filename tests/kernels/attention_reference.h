// Attention as kernels/shapes.h states it, in plain double-precision loops. Of the kernels' code it
// uses only the random numbers, which are part of that statement.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <vector>

#include "kernels/random.h"
#include "kernels/shapes.h"
#include "tests/kernels/attention_case.h"

namespace meshc::kernels::testing {

/// Fills the gaps of every result. A kernel's buffers should start out full of it, too.
inline constexpr float kUnwritten = -12345.0F;

/// Each is laid out by the strides of its name. Without a bias, `d_bias` is empty.
struct AttentionResults {
  std::vector<double> out, lse, d_q, d_k, d_v, d_bias;
};

/// What the backward pass reads of `out`. Null leaves it exact.
using Rounding = float (*)(float);

class AttentionReference {
 public:
  AttentionReference(const AttentionCase& problem, Rounding stored)
      : in_(problem), shape_(problem.shape), stored_(stored) {}

  AttentionResults compute() {
    results_.out.assign(span_of(shape_, shape_.out, shape_.value_depth), kUnwritten);
    results_.lse.assign(span_of(shape_, shape_.lse), kUnwritten);
    results_.d_q.assign(span_of(shape_, shape_.d_q, shape_.depth), kUnwritten);
    results_.d_k.assign(span_of(shape_, shape_.d_k, shape_.depth), kUnwritten);
    results_.d_v.assign(span_of(shape_, shape_.d_v, shape_.value_depth), kUnwritten);
    if (!in_.bias.empty()) results_.d_bias.assign(span_of(shape_, shape_.d_bias), kUnwritten);

    int64_t entries = 1;
    for (int d = 0; d < shape_.batch_rank; ++d) entries *= shape_.batch[d];
    for (entry_ = 0; entry_ < entries; ++entry_) {
      for (query_ = 0; query_ < shape_.queries; ++query_) {
        const std::vector<double> p = probabilities();
        forward(p);
        backward(p);
      }
    }
    return results_;
  }

 private:
  static constexpr double kHidden = -std::numeric_limits<double>::infinity();

  static void add(double& sum, double term) { sum = (sum == kUnwritten ? 0 : sum) + term; }

  int64_t at(const AttentionStrides& strides, int64_t key = 0) const {
    int64_t offset = query_ * strides.query + key * strides.key;
    int64_t rest = entry_;
    for (int d = 0; d < shape_.batch_rank; ++d) {
      offset += rest % shape_.batch[d] * strides.batch[d];
      rest /= shape_.batch[d];
    }
    return offset;
  }

  double score(int64_t key) const {
    if (!in_.mask.empty() && in_.mask[at(shape_.mask, key)] == 0) return kHidden;
    if (!in_.first_key.empty() && in_.key_start + key < in_.first_key[at(shape_.first_key)])
      return kHidden;
    if (!in_.last_key.empty() && in_.key_start + key > in_.last_key[at(shape_.last_key)])
      return kHidden;
    if (shape_.causal && in_.key_start + key > in_.query_start + query_) return kHidden;
    const float *q = &in_.q[at(shape_.q)], *k = &in_.k[at(shape_.k, key)];
    double dot = 0;
    for (int64_t d = 0; d < shape_.depth; ++d) dot += static_cast<double>(q[d]) * k[d];
    return shape_.scale * dot + (in_.bias.empty() ? 0 : in_.bias[at(shape_.bias, key)]);
  }

  double dropout_factor(int64_t key) const {
    if (in_.random_rows.empty()) return 1;
    const int64_t index = in_.random_rows[at(shape_.random_rows)] + in_.key_start + key;
    const float draw = random_uniform(random_stream(in_.random_key, shape_.random_id), index);
    return draw >= shape_.dropout ? 1 / (1.0 - shape_.dropout) : 0;
  }

  std::vector<double> probabilities() {
    std::vector<double> row(shape_.keys);
    for (int64_t key = 0; key < shape_.keys; ++key) row[key] = score(key);
    const double largest = *std::ranges::max_element(row);
    double sum = 0;
    for (const double s : row) sum += s == kHidden ? 0 : std::exp(s - largest);
    const double lse = sum == 0 ? kHidden : largest + std::log(sum);
    results_.lse[at(shape_.lse)] = lse;
    for (double& s : row) s = s == kHidden ? 0 : std::exp(s - lse);
    return row;
  }

  void forward(const std::vector<double>& p) {
    double* out = &results_.out[at(shape_.out)];
    for (int64_t key = 0; key < shape_.keys; ++key) {
      const double weight = p[key] * dropout_factor(key);
      const float* v = &in_.v[at(shape_.v, key)];
      for (int64_t d = 0; d < shape_.value_depth; ++d) add(out[d], weight * v[d]);
    }
  }

  void backward(const std::vector<double>& p) {
    const float *q = &in_.q[at(shape_.q)], *d_out = &in_.d_out[at(shape_.d_out)];
    const double* out = &results_.out[at(shape_.out)];
    double delta = 0;
    for (int64_t d = 0; d < shape_.value_depth; ++d) {
      delta += d_out[d] * (stored_ != nullptr ? stored_(out[d]) : out[d]);
    }
    double* d_q = &results_.d_q[at(shape_.d_q)];
    for (int64_t key = 0; key < shape_.keys; ++key) {
      const float *k = &in_.k[at(shape_.k, key)], *v = &in_.v[at(shape_.v, key)];
      double *d_k = &results_.d_k[at(shape_.d_k, key)], *d_v = &results_.d_v[at(shape_.d_v, key)];
      const double factor = dropout_factor(key);
      double d_p = 0;
      for (int64_t d = 0; d < shape_.value_depth; ++d) {
        d_p += factor * d_out[d] * v[d];
        add(d_v[d], p[key] * factor * d_out[d]);
      }
      const double d_s = p[key] * (d_p - delta);
      for (int64_t d = 0; d < shape_.depth; ++d) {
        add(d_q[d], shape_.scale * d_s * k[d]);
        add(d_k[d], shape_.scale * d_s * q[d]);
      }
      if (!in_.bias.empty()) add(results_.d_bias[at(shape_.d_bias, key)], d_s);
    }
  }

  const AttentionCase& in_;
  const Attention& shape_;
  Rounding stored_;
  AttentionResults results_;
  int64_t entry_ = 0, query_ = 0;
};

inline AttentionResults reference_attention(const AttentionCase& problem,
                                            Rounding stored = nullptr) {
  return AttentionReference(problem, stored).compute();
}

/// The largest difference, over the largest finite expected magnitude or 1, whichever is more.
/// Infinite if the sizes differ, a value is NaN, or an infinity or a gap is not reproduced.
inline double relative_error(const std::vector<float>& actual,
                             const std::vector<double>& expected) {
  constexpr double kWrong = std::numeric_limits<double>::infinity();
  if (actual.size() != expected.size()) return kWrong;
  double error = 0, magnitude = 1;
  for (size_t i = 0; i < actual.size(); ++i) {
    if (std::isfinite(actual[i]) && std::isfinite(expected[i]) && expected[i] != kUnwritten) {
      error = std::max(error, std::abs(actual[i] - expected[i]));
      magnitude = std::max(magnitude, std::abs(expected[i]));
    } else if (actual[i] != expected[i]) {
      return kWrong;
    }
  }
  return error / magnitude;
}

}  // namespace meshc::kernels::testing
