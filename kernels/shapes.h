// What the compiler tells the library kernels of both targets. Strides count elements.
#pragma once

#include <cstdint>

namespace meshc::kernels {

/// A batch of matrices. `row` or `column` is 1, and the other is at least that side's extent.
struct MatrixStrides {
  int64_t batch, row, column;
  int64_t alignment;  ///< Bytes that the pointer is a multiple of: a power of two up to 256.
};

/// c[i] = a[i] b[i] for i < batch, with a of m x k and b of k x n. `c.column` is 1.
struct Product {
  int64_t batch, m, n, k;
  MatrixStrides a, b, c;
};

/// table[g][ids[g][t]][:] += updates[g][t][:] on dense arrays, in the order of t.
/// An id outside [0, rows) adds nothing.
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

/// Null stands for no mask, no bias, no dropout, and a start of 0.
struct AttentionInputs {
  const float *q, *k, *v;
  const uint8_t* mask;
  const float* bias;
  const int64_t *random_key, *random_rows;
  const int32_t *query_start, *key_start;
};

/// `lse` and delta[i] = d_out[i].out[i] cover all keys, other devices' too. `d_bias` may be null.
struct AttentionGradients {
  const float *lse, *delta, *d_out;
  float *d_q, *d_k, *d_v, *d_bias;
};

}  // namespace meshc::kernels
