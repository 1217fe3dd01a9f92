// Random tensors. An entry is a function of the seed, the step, the call, the layer and its
// position in the whole tensor.

#include <cmath>
#include <numbers>

#include "ir/dsl/recorder.h"

using namespace meshc::named;

namespace meshc {
namespace {

/// Uniform in [0, 1), in steps of 2^-24.
Tensor drawUnit(Recorder& r, const Shape& shape) {
  const Dims dims = r.dimensions(shape);
  // Both widths draw the same numbers, and the narrow one is faster.
  const mlir::Type indexType = r.b.getIntegerType(numElements(dims) <= INT32_MAX ? 32 : 64);
  const mlir::Value key = r.randomKey(), index = flatIndex(r.b, dims, dims, indexType);
  const auto type = NamedType::get(r.b.getF32Type(), dims);
  return r.wrap(RandomOp::create(r.b, type, key, index, r.randomStreams++));
}

bool isFloat(double x) { return std::isfinite(static_cast<float>(x)); }

}  // namespace

bool draws_random() { return Recorder::current().drops(); }

Tensor random_uniform(const Shape& shape, double low, double high, Where where) {
  const Caller caller(where);
  Recorder& r = Recorder::current();
  const auto first = static_cast<float>(low), end = static_cast<float>(high);
  if (!isFloat(low) || !isFloat(high) || !isFloat(high - low) || !(first < end))
    r.fail("random_uniform needs a finite range with low below high, not {0} to {1}", low, high);
  if (!r.drops()) return constant(low + ((high - low) / 2), shape);
  // The sum may round up to `high`.
  return minimum(low + drawUnit(r, shape) * (high - low), std::nextafter(end, first));
}

Tensor random_normal(const Shape& shape, double mean, double deviation, Where where) {
  const Caller caller(where);
  Recorder& r = Recorder::current();
  if (!isFloat(mean) || !isFloat(deviation) || deviation < 0) {
    r.fail("random_normal needs a finite mean and a finite deviation from 0 up, not {0} and {1}",
           mean, deviation);
  }
  if (!r.drops()) return constant(mean, shape);
  // Box and Muller's transform. The maximum keeps a logarithm of 1 from rounding above zero.
  const Tensor radius = sqrt(maximum(-2 * log(1 - drawUnit(r, shape)), 0));
  const Tensor angle = drawUnit(r, shape) * (2 * std::numbers::pi);
  return mean + radius * cos(angle) * deviation;
}

}  // namespace meshc
