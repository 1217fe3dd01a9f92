#include "passes/generate/random_ops.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace meshc {

Value buildRandomUniform(ImplicitLocOpBuilder& b, Value key, uint64_t id, Value index) {
  auto shaped = [](Value like, Type element) -> Type {
    auto lanes = dyn_cast<VectorType>(like.getType());
    return lanes ? lanes.clone(element) : element;
  };
  auto spread = [&](Value scalar, Value like) -> Value {
    const Type type = shaped(like, scalar.getType());
    return type == scalar.getType() ? scalar : vector::BroadcastOp::create(b, type, scalar);
  };
  auto constant = [&](Value like, uint64_t bits) {
    const Type type = getElementTypeOrSelf(like);
    const APInt value = APInt(64, bits).trunc(type.getIntOrFloatBitWidth());
    return spread(arith::ConstantOp::create(b, b.getIntegerAttr(type, value)), like);
  };
  auto shift = [&](Value x, uint64_t bits) -> Value {
    return arith::ShRUIOp::create(b, x, constant(x, bits));
  };
  auto fold = [&](Value x, uint64_t bits) -> Value {
    return arith::XOrIOp::create(b, x, shift(x, bits));
  };
  auto times = [&](Value x, uint64_t factor) -> Value {
    return arith::MulIOp::create(b, x, constant(x, factor));
  };
  auto low = [&](Value x) -> Value {
    return arith::TruncIOp::create(b, shaped(x, b.getI32Type()), x);
  };
  auto scramble = [&](Value x) {
    return fold(times(fold(times(fold(x, 16), 0x85ebca6b), 13), 0xc2b2ae35), 16);
  };

  Value stream = arith::AddIOp::create(b, key, constant(key, (id + 1) * 0x9e3779b97f4a7c15));
  stream =
      fold(times(fold(times(fold(stream, 30), 0xbf58476d1ce4e5b9), 27), 0x94d049bb133111eb), 31);

  Value high = spread(low(shift(stream, 32)), index);
  if (getElementTypeOrSelf(index).isInteger(64)) {
    high = arith::XOrIOp::create(b, high, low(shift(index, 32)));
    index = low(index);
  }
  const Value first = scramble(arith::XOrIOp::create(b, index, spread(low(stream), index)));
  const Value bits = shift(scramble(arith::AddIOp::create(b, first, high)), 8);
  const Value steps = arith::SIToFPOp::create(b, shaped(bits, b.getF32Type()), bits);
  return arith::MulFOp::create(
      b, steps, spread(arith::ConstantOp::create(b, b.getF32FloatAttr(0x1p-24F)), steps));
}

}  // namespace meshc
