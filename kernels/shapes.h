// What the compiler tells the library kernels of both targets. Strides count elements.
#pragma once

#include <cstdint>

namespace meshc::kernels {

/// How floats are stored. Arithmetic on them accumulates in f32.
enum class Precision : uint8_t { f32, bf16, f16 };

/// A batch of matrices. `row` or `column` is 1, and the other is at least that side's extent.
struct MatrixStrides {
  int64_t batch, row, column;
  int64_t alignment;  ///< Bytes that the pointer is a multiple of: a power of two up to 256.
};

/// c[i] = a[i] b[i] for i < batch, with a of m x k and b of k x n. `c.column` is 1.
struct Product {
  int64_t batch, m, n, k;
  MatrixStrides a, b, c;
  /// Of a and b, and of c, which is the same or f32. A CPU takes only f32.
  Precision operands, result;
  /// On a GPU: n dense values of the result's precision are added to each row before it is rounded.
  bool has_bias;
  int64_t bias_alignment;
  /// c[i] += a[i] b[i] instead. There is then no bias.
  bool adds;
};

/// table[g][ids[g][t]][:] += updates[g][t][:] on dense arrays, in an order that the shape and the
/// ids decide. An id outside [0, rows) adds nothing.
struct Scatter {
  int64_t groups, tokens, rows, width;
};

inline constexpr int kMaxAttentionBatchRank = 10;

/// A stride is 0 along whatever the tensor lacks. The depth of q, k, v and out has stride 1.
struct AttentionStrides {
  int64_t batch[kMaxAttentionBatchRank];
  int64_t query, key;
};

/// For each index of the batch dimensions:
///   s[i][j] = scale q[i].k[j] + bias[i][j]
///   j is hidden from i if mask[i][j] is 0, or if causal and key_start + j > query_start + i
///   lse[i] = log sum exp s[i][j] over the visible j;  p[i][j] = exp(s[i][j] - lse[i])
///   keep[i][j] = random_uniform(random_stream(random_key, random_id),
///                               random_rows[i] + key_start + j) >= dropout
///   out[i] = sum over j of p[i][j] keep[i][j] / (1 - dropout) v[j]
/// A query that sees no key gives out = 0 and lse = -infinity, and takes no part in any gradient.
/// A gradient has its operand's shape: it is overwritten with the sum over whatever that lacks.
struct Attention {
  int batch_rank;
  int64_t batch[kMaxAttentionBatchRank];
  int64_t queries, keys, depth, value_depth;
  float scale;
  bool causal;
  float dropout;
  int64_t random_id;
  AttentionStrides q, k, v, mask, bias, random_rows;
  AttentionStrides out;  ///< Of `out` going forward, and of `d_out` going backward.
  AttentionStrides lse, delta, d_q, d_k, d_v, d_bias;
};

/// What a GPU's kernels for an `Attention` are compiled for.
struct AttentionKind {
  int64_t depth, value_depth;
  bool causal, mask, bias, dropout;
  bool d_bias;
  /// Each row of q, k, v, out and their gradients starts at a multiple of 16 bytes.
  bool aligned;
};

/// Null stands for no mask, no bias, no dropout, and a start of 0.
template <class Float>
struct AttentionInputsOf {
  const Float *q, *k, *v;
  const uint8_t* mask;
  const float* bias;
  const int64_t *random_key, *random_rows;
  const int32_t *query_start, *key_start;
};

/// `lse` and delta[i] = d_out[i].out[i] cover all keys, other devices' too. `d_bias` may be null.
template <class Float>
struct AttentionGradientsOf {
  const float *lse, *delta;
  const Float* d_out;
  Float *d_q, *d_k, *d_v;
  float* d_bias;
};

using AttentionInputs = AttentionInputsOf<float>;
using AttentionGradients = AttentionGradientsOf<float>;

}  // namespace meshc::kernels
