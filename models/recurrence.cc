#include "meshc/recurrence.h"

namespace meshc {

Scanned recur(Model& m, Cell cell, Tensor input, Tensor weight, Tensor bias,
              const std::vector<Tensor>& start, const Dim& length, Direction direction,
              Where where) {
  const Caller caller(where);
  const bool is_lstm = cell == Cell::lstm;
  const Shape axes = weight.shape();
  const int count = is_lstm ? 4 : cell == Cell::gru ? 3 : 1;
  require(axes.size() == 3 && axes[0].size == count && start.size() == (is_lstm ? 2 : 1),
          "recur needs a weight [gates, hidden, previous], with 4 gates for an LSTM, 3 for a GRU "
          "and 1 for an RNN, and one state, or for an LSTM two");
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
    if (cell != Cell::gru) {
      const Tensor sum = slice_at(both, gates, 0);
      const Tensor h = cell == Cell::rnn_tanh ? tanh(sum) : relu(sum);
      return Scanned{{h}, {h}};
    }
    const Tensor fresh =
        tanh(slice_at(inputs[0], gates, 2) + gate(0) * slice_at(recalled, gates, 2));
    const Tensor h = fresh + gate(1) * (carried[0] - fresh);
    return Scanned{{h}, {h}};
  };
  return m.scan(length, start, {input}, step, direction);
}

}  // namespace meshc
