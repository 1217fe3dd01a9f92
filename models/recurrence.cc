#include "meshc/recurrence.h"

namespace meshc {

Scanned recur(Model& m, Cell cell, Tensor input, Tensor weight, Tensor bias,
              const std::vector<Tensor>& start, const Dim& length, Direction direction,
              Where where) {
  const Caller caller(where);
  const bool is_lstm = cell == Cell::lstm;
  const Shape axes = weight.shape();
  require(
      axes.size() == 3 && axes[0].size == (is_lstm ? 4 : 3) && start.size() == (is_lstm ? 2 : 1),
      "an LSTM needs a weight [4 gates, hidden, previous] and two states, and a GRU 3 gates and "
      "one");
  const Dim &gates = axes[0], &hidden = axes[1], &previous = axes[2];
  auto step = [&](const std::vector<Tensor>& carried, const std::vector<Tensor>& inputs) {
    const Tensor recalled = contract(rename(carried[0], hidden, previous), weight, previous) + bias;
    const Tensor both = inputs[0] + recalled;
    auto gate = [&](int i) { return sigmoid(slice_at(both, gates, i)); };
    if (is_lstm) {
      const Tensor c = gate(1) * carried[1] + gate(0) * tanh(slice_at(both, gates, 2));
      const Tensor h = gate(3) * tanh(c);
      return Scanned{{h, c}, {h}};
    }
    const Tensor fresh =
        tanh(slice_at(inputs[0], gates, 2) + gate(0) * slice_at(recalled, gates, 2));
    const Tensor h = fresh + gate(1) * (carried[0] - fresh);
    return Scanned{{h}, {h}};
  };
  return m.scan(length, start, {input}, step, direction);
}

}  // namespace meshc
