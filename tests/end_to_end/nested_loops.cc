// meshc with one more built-in, whose loops over chunks and time lie inside a stack. The language
// has no such loops, so this builds them with the recorder.

#include "ir/dsl/recorder.h"
#include "meshc/meshc.h"
#include "tools/cli/commands.h"

namespace meshc {
namespace {

using named::LoopKind;

/// What a turn hands to the next, and what it leaves at its position.
struct Turn {
  std::vector<Tensor> carried;
  Tensor output;
};
using Body = std::function<Turn(const std::vector<Tensor>& carried, Tensor slice)>;

/// `along` is the first dimension of `sequence`.
Turn scan(LoopKind kind, bool reverse, const Dim& along, const std::vector<Tensor>& carried,
          Tensor sequence, const Body& body) {
  Recorder& r = Recorder::current();
  auto unwrap = [&](Tensor x) { return r.value(x).value; };
  auto wrap = [&](mlir::ValueRange values) {
    std::vector<Tensor> tensors;
    for (const mlir::Value value : values) tensors.push_back(r.wrap(value));
    return tensors;
  };
  auto op = named::ScanOp::createEmpty(r.b, kind, r.dimension(along),
                                       llvm::map_to_vector(carried, unwrap), r.stacks++);
  op.setReverse(reverse);
  r.b.setInsertionPointToEnd(op.getBody());
  const mlir::Value slice = op.sliceOf(unwrap(sequence));
  const Turn turn = body(wrap(op.getCarried()), r.wrap(slice));
  named::YieldOp::create(r.b, llvm::map_to_vector(turn.carried, unwrap));
  const mlir::Value output = unwrap(turn.output);
  mlir::IRRewriter rewriter(r.b);
  op = op.alsoStacking(rewriter, output);
  r.b.setInsertionPointAfter(op);
  return {wrap(op.getResults().drop_back()), r.wrap(op.getResults().back())};
}

/// The same as a C++ loop.
Turn unroll(LoopKind /*kind*/, bool reverse, const Dim& along, const std::vector<Tensor>& carried,
            Tensor sequence, const Body& body) {
  const Shape whole = sequence.shape(), inner(whole.begin() + 1, whole.end());
  Shape one = whole;
  one[0].size = 1;
  Turn turn{carried};
  std::vector<Tensor> outputs(along.size);
  for (int64_t i = 0; i < along.size; ++i) {
    const int64_t position = reverse ? along.size - 1 - i : i;
    turn = body(turn.carried, reshape(slice(sequence, along, position, 1), inner));
    outputs[position] = reshape(turn.output, one);
  }
  return {turn.carried, concat(outputs, along)};
}

MESHC_MODEL(recurrent, Model& m) {
  const Dim batch = m.dim("batch", 8), layers{"layers", 2}, chunk{"chunk", 2}, time{"time", 3},
            io{"io", 4}, hidden{"hidden", 6};
  const auto loop = m.flag("unrolled", false) ? unroll : scan;
  const bool reverse = m.flag("reverse", false);
  const Shape sequence{chunk, time, batch, io};
  const Tensor x = m.input("x", sequence), target = m.input("target", sequence);
  const Tensor gain = m.parameter("gain", {io}, normal(1));

  const std::vector<Tensor> end = m.stack(layers, {x, constant(0)}, [&](std::vector<Tensor> in) {
    const Tensor up = m.parameter("up", {io, hidden}, normal(0.5)),
                 down = m.parameter("down", {hidden, io}, normal(0.5));
    const Tensor start = broadcast(m.parameter("start", {io}, normal(1)), {batch, io});
    const Body step = [&](const std::vector<Tensor>& carried, Tensor input) {
      const Tensor state = broadcast(
          contract(tanh(contract(carried[0] * gain + input, up, io)), down, hidden), {batch, io});
      return Turn{{state, carried[1] + mean(square(state))},
                  broadcast(input + sin(state), {batch, io})};
    };
    const Turn all = loop(LoopKind::chunks, false, chunk, {start, in[1]}, in[0],
                          [&](const std::vector<Tensor>& carried, Tensor part) {
                            return loop(LoopKind::time, reverse, time, carried, part, step);
                          });
    return std::vector{all.output + all.carried[0], all.carried[1]};
  });
  m.metric("energy", end[1]);
  m.predict("y", end[0]);
  m.minimize(mean(square(end[0] - target)) + 0.1 * end[1]);
}

}  // namespace
}  // namespace meshc

int main(int argc, char** argv) { return meshc::runCommand({argv + 1, argv + argc}); }
