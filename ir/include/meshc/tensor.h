// Tensors with named dimensions, and the ops on them. Ops broadcast and contract by name.
#pragma once

#include <concepts>
#include <cstdint>
#include <optional>
#include <source_location>
#include <string>
#include <vector>

namespace meshc {

using Where = std::source_location;

struct Dim {
  std::string name;
  int64_t size;
  bool operator==(const Dim&) const = default;
};
using Shape = std::vector<Dim>;

enum class DType : uint8_t { f32, i32, boolean };

/// A cheap handle to a value of the model that is being built.
class Tensor {
 public:
  Tensor() = default;
  Shape shape(Where where = Where::current()) const;
  DType dtype(Where where = Where::current()) const;
  bool defined() const { return value_ != nullptr; }

 private:
  friend class Recorder;
  void* value_ = nullptr;
};

/// A tensor or a number. Operators take no default arguments, so this carries their source line.
struct Operand {
  Operand(Tensor tensor, Where where = Where::current()) : tensor(tensor), where(where) {}
  template <class Number>
    requires std::integral<Number> || std::floating_point<Number>
  Operand(Number number, Where where = Where::current())
      : number(static_cast<double>(number)), where(where) {}

  Tensor tensor;
  std::optional<double> number;
  Where where;
};

/// While one lives, errors also show `where`. A library layer opens one for its caller's line.
class Caller {
 public:
  explicit Caller(Where where);
  Caller(const Caller&) = delete;
  Caller& operator=(const Caller&) = delete;
  ~Caller();
};

/// Ends the build with `message` at the caller's line, unless `condition` holds.
void require(bool condition, const std::string& message, Where where = Where::current());

// Sources.

Tensor constant(double value, const Shape& shape = {}, DType dtype = DType::f32,
                Where where = Where::current());
/// 0, 1, 2, ... along `dim`, as integers.
Tensor iota(const Dim& dim, Where where = Where::current());

// Elementwise ops. A number takes the type of the tensor beside it; tensors need `cast`.

Tensor operator+(Operand x, Operand y);
Tensor operator-(Operand x, Operand y);
Tensor operator*(Operand x, Operand y);
Tensor operator/(Operand x, Operand y);
/// Of integers, with the divisor's sign, so that x == floor_div(x, y) * y + x % y.
Tensor operator%(Operand x, Operand y);
Tensor operator-(Operand x);
Tensor operator==(Operand x, Operand y);
Tensor operator!=(Operand x, Operand y);
Tensor operator<(Operand x, Operand y);
Tensor operator<=(Operand x, Operand y);
Tensor operator>(Operand x, Operand y);
Tensor operator>=(Operand x, Operand y);
Tensor operator&&(Operand x, Operand y);
Tensor operator||(Operand x, Operand y);
Tensor operator!(Operand x);
inline Tensor& operator+=(Tensor& x, Operand y) { return x = Operand(x, y.where) + y; }
inline Tensor& operator-=(Tensor& x, Operand y) { return x = Operand(x, y.where) - y; }
inline Tensor& operator*=(Tensor& x, Operand y) { return x = Operand(x, y.where) * y; }
inline Tensor& operator/=(Tensor& x, Operand y) { return x = Operand(x, y.where) / y; }

/// Of integers, rounded down. Dividing by zero gives zero.
Tensor floor_div(Operand x, Operand y);
Tensor maximum(Operand x, Operand y);
Tensor minimum(Operand x, Operand y);
Tensor pow(Tensor x, Operand y);
Tensor where(Tensor condition, Operand if_true, Operand if_false);
/// A float becomes an integer by truncation, and saturates.
Tensor cast(Tensor x, DType dtype, Where where = Where::current());

Tensor abs(Tensor x, Where where = Where::current());
Tensor cos(Tensor x, Where where = Where::current());
Tensor erf(Tensor x, Where where = Where::current());
Tensor exp(Tensor x, Where where = Where::current());
Tensor expm1(Tensor x, Where where = Where::current());
Tensor floor(Tensor x, Where where = Where::current());
Tensor log(Tensor x, Where where = Where::current());
Tensor log1p(Tensor x, Where where = Where::current());
Tensor rsqrt(Tensor x, Where where = Where::current());
Tensor sigmoid(Tensor x, Where where = Where::current());
Tensor sin(Tensor x, Where where = Where::current());
Tensor sqrt(Tensor x, Where where = Where::current());
Tensor tanh(Tensor x, Where where = Where::current());
Tensor stop_gradient(Tensor x, Where where = Where::current());

Tensor gelu(Tensor x, Where where = Where::current());
/// GELU's approximation by tanh.
Tensor gelu_tanh(Tensor x, Where where = Where::current());
Tensor is_finite(Tensor x, Where where = Where::current());
Tensor reciprocal(Tensor x, Where where = Where::current());
Tensor relu(Tensor x, Where where = Where::current());
Tensor sign(Tensor x, Where where = Where::current());
Tensor silu(Tensor x, Where where = Where::current());
Tensor softplus(Tensor x, Where where = Where::current());
Tensor square(Tensor x, Where where = Where::current());

/// Zeroes each entry with probability `rate` and scales up the rest, alike on every mesh.
Tensor dropout(Tensor x, double rate, Where where = Where::current());

// Random numbers. Each step, call and layer draws its own, alike on every mesh. Where dropout is
// off, as in evaluation and prediction, every entry is the distribution's mean.

/// From `low` up to, but not including, `high`.
Tensor random_uniform(const Shape& shape, double low = 0, double high = 1,
                      Where where = Where::current());
Tensor random_normal(const Shape& shape, double mean = 0, double deviation = 1,
                     Where where = Where::current());
/// Whether these two, and dropout, draw numbers here.
bool draws_random();

// Contractions and reductions.

/// The dimensions that a reduction removes: one, a list, or by default all.
struct Over {
  Over() = default;
  Over(const Dim& dim) : dims(Shape{dim}) {}
  Over(const Shape& dims) : dims(dims) {}
  Over(std::initializer_list<Dim> dims) : dims(dims) {}
  std::optional<Shape> dims;
};

/// The product of `x` and `y`, summed over every dimension that `result` lacks.
Tensor einsum(Tensor x, Tensor y, const Shape& result, Where where = Where::current());
/// The product of `x` and `y`, summed over `dims`.
Tensor contract(Tensor x, Tensor y, const Over& dims, Where where = Where::current());
Tensor sum(Tensor x, const Over& dims = {}, Where where = Where::current());
Tensor mean(Tensor x, const Over& dims = {}, Where where = Where::current());
Tensor max(Tensor x, const Over& dims = {}, Where where = Where::current());
Tensor min(Tensor x, const Over& dims = {}, Where where = Where::current());
Tensor logsumexp(Tensor x, const Over& dims, Where where = Where::current());
Tensor softmax(Tensor x, const Over& dims, Where where = Where::current());
Tensor log_softmax(Tensor x, const Over& dims, Where where = Where::current());

// Indexing. An id outside `dim` gives zeros.

/// The entries of `table` at `ids` along `dim`. Dimensions that both have are matched.
Tensor gather(Tensor table, Tensor ids, const Dim& dim, Where where = Where::current());
/// `contract(x, gather(table, ids, experts), dims)`, with work only for the matrix that each id
/// picks. The table shares `dims` with `x`, and no other dimension with `x` or `ids`.
Tensor contract_routed(Tensor x, Tensor table, Tensor ids, const Dim& experts, const Shape& dims,
                       Where where = Where::current());
Tensor one_hot(Tensor ids, const Dim& dim, Where where = Where::current());

// Shapes. New names may have another layout: `rename` and `reshape` are where data moves.

Tensor rename(Tensor x, const Dim& from, const Dim& to, Where where = Where::current());
/// The same entries in row-major order.
Tensor reshape(Tensor x, const Shape& shape, Where where = Where::current());
/// Reorders dimensions, and repeats along new ones.
Tensor broadcast(Tensor x, const Shape& shape, Where where = Where::current());
/// Along the dimension that has the name of `dim`, whatever its size in each part.
Tensor concat(const std::vector<Tensor>& parts, const Dim& dim, Where where = Where::current());
Tensor slice(Tensor x, const Dim& dim, int64_t start, int64_t size, Where where = Where::current());
/// Position `index` along `dim`, without that dimension.
Tensor slice_at(Tensor x, const Dim& dim, int64_t index, Where where = Where::current());
Tensor pad(Tensor x, const Dim& dim, int64_t before, int64_t after, double fill = 0,
           Where where = Where::current());
/// Entry i moves to i + offset, and `fill` takes the places left empty.
Tensor shift(Tensor x, const Dim& dim, int64_t offset, double fill = 0,
             Where where = Where::current());
/// Entry i moves to i + offset, around the end.
Tensor roll(Tensor x, const Dim& dim, int64_t offset, Where where = Where::current());

// Attention.

struct AttentionOptions {
  /// Hides the keys that come after the query.
  bool causal = false;
  /// Booleans: false hides a key. A query that sees no key gives zeros.
  Tensor mask;
  /// Added to the scaled scores.
  Tensor bias;
  /// Applied to the probabilities.
  double dropout = 0;
  /// By default 1 / sqrt(depth).
  std::optional<double> scale;
  /// Integers: how many keys a query sees up to its own position, which counts too.
  Tensor window;
  /// Integers, with a `window` and without `causal`: how many keys it sees after its position.
  Tensor lookahead;
};

/// softmax(scale q.k + bias) v. `q` and `k` contract over `depth`, and the softmax runs over
/// `keys`. All other operands broadcast to the remaining dimensions of `q`.
Tensor attention(Tensor q, Tensor k, Tensor v, const Dim& queries, const Dim& keys,
                 const Dim& depth, const AttentionOptions& options = {},
                 Where where = Where::current());

}  // namespace meshc
