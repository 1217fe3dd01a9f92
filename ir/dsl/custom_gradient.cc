#include "ir/dsl/recorder.h"

using mlir::Value;
using namespace meshc::named;

namespace meshc {

Tensor custom_gradient(Tensor value, const std::vector<Tensor>& inputs,
                       const std::function<std::vector<Tensor>(Tensor)>& backward, Where where) {
  Recorder& r = Recorder::at(where);
  const Expr x = r.value(value, DType::f32, "a value with a custom gradient");
  const auto sources = llvm::map_to_vector(inputs, [&](Tensor input) {
    return r.value(input, DType::f32, "an input of a custom gradient").value;
  });
  const Value stopped = apply<StopGradientOp>(x);
  auto op = CustomGradientOp::create(r.b, stopped.getType(), stopped, mlir::ValueRange());
  mlir::Block* body = r.b.createBlock(&op.getRegion(), {}, op.getType(), op.getLoc());
  const std::vector<Tensor> gradients = backward(r.wrap(body->getArgument(0)));

  Recorder::at(where);
  if (gradients.size() != sources.size()) {
    r.fail("the custom gradient has {0} inputs, but its function returns {1} gradients",
           sources.size(), gradients.size());
  }
  llvm::SmallVector<Value> cotangents;
  for (const auto [source, gradient] : llvm::zip(sources, gradients)) {
    if (!gradient.defined()) continue;
    const Expr own = r.value(gradient, DType::f32, "a gradient");
    if (!sameSet(dimsOf(own), dimsOf(source))) {
      r.fail("the gradient of an input of {0} is {1}; sum or broadcast it to the input's shape",
             r.describe(dimsOf(source)), r.describe(dimsOf(own)));
    }
    op.getInputsMutable().append(source);
    cotangents.push_back(named::broadcast(own, dimsOf(source)));
  }
  CotangentsOp::create(r.b, cotangents);
  r.b.setInsertionPointAfter(op);
  if (r.settings.function == ModelFunction::step) return r.wrap(op);
  // Every function runs `backward`, so that all declare the same settings and random numbers.
  return value;
}

Tensor custom_gradient(Tensor value, Tensor input, const std::function<Tensor(Tensor)>& backward,
                       Where where) {
  auto one = [&](Tensor gradient) { return std::vector{backward(gradient)}; };
  return custom_gradient(value, std::vector{input}, one, where);
}

}  // namespace meshc
