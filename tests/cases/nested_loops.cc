// A scan within a scan within a stack. With `unrolled`, C++ runs the scans.

#include <meshc/meshc.h>

using namespace meshc;

namespace {

/// What a turn hands to the next, and what it leaves at its position.
struct Turn {
  std::vector<Tensor> carried;
  Tensor output;
};
using Body = std::function<Turn(const std::vector<Tensor>& carried, Tensor slice)>;

Turn scan(Model& m, bool reverse, const Dim& along, const std::vector<Tensor>& carried,
          Tensor sequence, const Body& body) {
  auto step = [&](const std::vector<Tensor>& taken, const std::vector<Tensor>& inputs) {
    const Turn turn = body(taken, inputs[0]);
    return Scanned{turn.carried, {turn.output}};
  };
  const Scanned all =
      m.scan(along, carried, {sequence}, step, reverse ? Direction::reverse : Direction::forward);
  return {all.carried, all.outputs[0]};
}

/// The same as a C++ loop. `along` is the first dimension of `sequence`.
Turn unroll(Model& /*m*/, bool reverse, const Dim& along, const std::vector<Tensor>& carried,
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

}  // namespace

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
      const Tensor state =
          broadcast(contract(tanh(contract(carried[0] * gain, up, io) + contract(input, up, io)),
                             down, hidden),
                    {batch, io});
      return Turn{{state, carried[1] + mean(square(state))},
                  broadcast(input + sin(state), {batch, io})};
    };
    const Turn all = loop(m, false, chunk, {start, in[1]}, in[0],
                          [&](const std::vector<Tensor>& carried, Tensor part) {
                            return loop(m, reverse, time, carried, part, step);
                          });
    return std::vector{all.output + all.carried[0], all.carried[1]};
  });
  m.metric("energy", end[1]);
  m.predict("y", end[0]);
  m.minimize(mean(square(end[0] - target)) + 0.1 * end[1]);
}
