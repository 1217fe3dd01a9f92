// What the compiler tells the library kernels of both targets. Strides count elements.
#pragma once

#include <cstdint>

namespace meshc::kernels {

/// How floats are stored. Arithmetic on them accumulates in f32.
enum class Precision : uint8_t { f32, bf16, f16 };

constexpr int64_t bytes_of(Precision precision) { return precision == Precision::f32 ? 4 : 2; }

/// A batch of matrices. `row` or `column` is 1, and the other is at least that side's extent.
struct MatrixStrides {
  int64_t batch, row, column;
  int64_t alignment;  ///< Bytes that the pointer is a multiple of: a power of two up to 256.
};

/// What a GPU's product does besides, with a further tensor. It then has a batch of one, 16-bit
/// operands and a dense c, which is f32 just for sums. GELU is the approximation by tanh.
enum class Epilogue : uint8_t {
  none,
  gelu,           ///< c = gelu(c)
  gelu_keeping,   ///< The same, and the tensor, laid out as c is, gets the argument.
  gelu_gradient,  ///< c *= gelu'(tensor), which is laid out as c is.
  sums_of_a,      ///< The tensor gets the sum of each row of a, in f32. `a.row` is 1.
  sums_of_b,      ///< Likewise of each column of b. `b.column` is 1.
};

/// c[i] = a[i] b[i] for i < batch, with a of m x k and b of k x n. `c.column` is 1.
struct Product {
  int64_t batch, m, n, k;
  MatrixStrides a, b, c;
  /// Of a and b, and of c, which is the same or f32.
  Precision operands, result;
  /// n dense values of the result's precision are added to each row before it is rounded.
  bool has_bias;
  int64_t bias_alignment;
  /// c[i] += a[i] b[i] instead. There is then no bias.
  bool adds;
  Epilogue epilogue;
  int64_t epilogue_alignment;
};

/// table[g][ids[g][t]][:] += updates[g][t][:] on dense arrays, in an order that the shape and the
/// ids decide. An id outside [0, rows) adds nothing.
struct Scatter {
  int64_t groups, tokens, rows, width;
};

/// y[r] = x[r] table[ids[r]] on dense rows of `inputs` and `outputs`. An id outside [0, experts)
/// gives zeros. The outer product instead sets table[e] to the sum of x[r]' y[r] over the rows with
/// id e; its table is dense and in f32.
///
/// Both overwrite an `order` of rows + experts + 1 integers, and room for a copy each of x and y.
struct RoutedProduct {
  int64_t rows, experts, inputs, outputs;
  MatrixStrides table;
  Precision operands, result;
};

inline constexpr int kMaxAttentionBatchRank = 10;

/// A stride is 0 along whatever the tensor lacks. The depth of q, k, v and out has stride 1.
struct AttentionStrides {
  int64_t batch[kMaxAttentionBatchRank];
  int64_t query, key;
};

/// For each index of the batch dimensions:
///   s[i][j] = scale q[i].k[j] + bias[i][j]
///   j is hidden from i if mask[i][j] is 0, if key_start + j < first_key[i] or > last_key[i],
///     or if causal and key_start + j > query_start + i
///   lse[i] = log sum exp s[i][j] over the visible j;  p[i][j] = exp(s[i][j] - lse[i])
///   keep[i][j] = random_uniform(random_stream(random_key, random_id),
///                               random_rows[i] + key_start + j) >= dropout
///   out[i] = sum over j of p[i][j] keep[i][j] / (1 - dropout) v[j]
/// A query that sees no key gives out = 0 and lse = -infinity, and takes no part in any gradient.
/// A gradient has its operand's shape: it is overwritten with the sum over whatever that lacks.
struct Attention {
  /// Of q, k, v, out and their gradients.
  Precision precision;
  int batch_rank;
  int64_t batch[kMaxAttentionBatchRank];
  int64_t queries, keys, depth, value_depth;
  float scale;
  bool causal;
  float dropout;
  int64_t random_id;
  AttentionStrides q, k, v, mask, bias, random_rows, first_key, last_key, out, lse;
  AttentionStrides d_out, d_q, d_k, d_v, d_bias;
  /// Its kind is `tiled`, and it has no mask, window, bias, dropout or start.
  bool is_plain;
  /// Of the gradients' `workspace`. A GPU's holds at least a float for each query of each entry.
  int64_t workspace_bytes;
};

/// What a GPU's kernels for an `Attention` are compiled for.
struct AttentionKind {
  int64_t depth, value_depth;
  bool causal, mask, window, bias, dropout;
  bool d_bias;
  /// It suits tensor cores: q, k, v, out and their gradients are in 16 bits, their rows start at
  /// multiples of 16 bytes, and both depths are the same multiple of 16, up to 256.
  bool tiled;
};

/// Null stands for no mask, no bias, no dropout, a start of 0, and no window.
template <class Float>
struct AttentionInputsOf {
  const Float *q, *k, *v;
  const uint8_t* mask;
  const float* bias;
  const int64_t *random_key, *random_rows;
  const int32_t *query_start, *key_start;
  /// The second needs the first, and attention that is not causal.
  const int32_t *first_key, *last_key;
};

/// `lse` and `out` cover all keys, other devices' too. `d_bias` may be null.
template <class Float>
struct AttentionGradientsOf {
  const float* lse;
  const Float *out, *d_out;
  Float *d_q, *d_k, *d_v;
  float *d_bias, *workspace;
};

/// Copies between dense values [rows][tokens][heads] and a dense cache
/// [rows][beams][heads][entries]. An entry outside the cache is not written, and reads as zeros.
struct CacheAccess {
  int64_t rows, tokens, beams, heads, entries, entry_bytes;
};

/// Row r has the cache's row r + slots[r]. The other two are [rows][tokens]. Null stands for zeros.
struct CachePlaces {
  const int32_t *entries, *slots, *beams;
};

struct QueryStrides {
  int64_t row, token, head, member, entry;
};

/// Attention of dense queries [rows][tokens][heads][group][depth] to the positions from `first_key`
/// to `last_key` of two caches. Position p lies at the entry ring_start + p % ring_size, and is
/// hidden if the caches lack that.
struct CachedAttention {
  Precision precision;
  int64_t rows, tokens, beams, heads, group, entries, positions, depth, value_depth;
  float scale;
  QueryStrides first_key, last_key, mask, bias;
};

struct CachedAttentionInputs {
  const int32_t *ring_start, *ring_size;
  /// These may be null. `lineage` is [rows][tokens][positions], and gives each position's beam.
  const int32_t *slots, *lineage;
  const int32_t *first_key, *last_key;
  const uint8_t* mask;
  const float* bias;
};

/// In the shape's precision.
using AttentionInputs = AttentionInputsOf<void>;
using AttentionGradients = AttentionGradientsOf<void>;

}  // namespace meshc::kernels
