// The recurrences of PyTorch's nn.RNN, nn.LSTM and nn.GRU.
#pragma once

#include "meshc/meshc.h"

namespace meshc {

enum class Cell : uint8_t { rnn_tanh, rnn_relu, lstm, gru };

/// One direction of one layer. `weight` is [gates, hidden, previous], with the gates in PyTorch's
/// order, and multiplies the hidden state before `bias` is added. `input` is what each position's
/// own features add to the gates. `start` has the hidden state, and for an LSTM the cell's. The
/// result carries the last of those, and its output is the hidden state at each position.
Scanned recur(Model& m, Cell cell, Tensor input, Tensor weight, Tensor bias,
              const std::vector<Tensor>& start, const Dim& length,
              Direction direction = Direction::forward, Where where = Where::current());

}  // namespace meshc
