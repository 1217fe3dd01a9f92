// nn.RNN, nn.LSTM and nn.GRU.

#include "tools/import/aten/invocation.h"

namespace meshc::importer {
namespace {

/// One direction of one layer, over `x` as [length, batch, features]. It gives the hidden state at
/// each position, and then the last of each state.
std::vector<Array> recur(const std::string& cell, const Array& x, const std::vector<Array>& weights,
                         const std::vector<Array>& states, bool is_reverse) {
  Graph& graph = x.graph();
  const auto by_gate = [&](const Array& stored) {
    return divided(stored, 0, cell == "lstm" ? 4 : cell == "gru" ? 3 : 1);
  };
  const Array recurrent = by_gate(weights.at(1)).apart();
  expect_fit(x.rank() == 3 && recurrent.rank() == 3 && recurrent.size(1) == recurrent.size(2));
  const Letter length = x.axes[0], batch = x.axes[1], features = x.axes[2];
  const Letter gates = recurrent.axes[0], hidden = recurrent.axes[1], previous = recurrent.axes[2];
  graph.extents.join(graph.extent(hidden), graph.extent(previous));
  graph.pin(gates);
  const auto bias = [&](size_t i) {
    return i < weights.size() ? by_gate(weights[i]).at({gates, hidden})
                              : literal(graph, 0, Type::f32);
  };
  const Term input =
      product(x.term, by_gate(weights[0]).at({gates, hidden, features}), {features}) + bias(2);
  Call call{Op::recurrence,
            Type::f32,
            {input, recurrent.term, bias(3)},
            {length, gates, hidden, previous},
            {length, hidden},
            cell,
            {is_reverse ? 1.0 : 0.0}};
  for (const Array& state : states) call.operands.push_back(state.at({batch, hidden}));
  std::vector<Array> results{{graph.make(call), {length, batch, hidden}}};
  results.push_back(selected(results[0], 0, is_reverse ? 0 : -1));
  call.produced = {hidden};
  if (states.size() > 1) results.push_back({graph.make(call), {batch, hidden}});
  return results;
}

Results recurrent_layers(const Invocation& call, const std::string& cell) {
  if (call.has("batch_sizes")) throw Unsupported("it takes a packed sequence");
  const std::vector<Array> weights = call.arrays("params"), starts = call.arrays("hx");
  const int64_t layers = call.integer("num_layers"),
                directions = call.flag("bidirectional") ? 2 : 1;
  const int64_t each = call.flag("has_biases") ? 4 : 2;
  if (layers < 1 || std::ssize(weights) != layers * directions * each)
    throw Unsupported("it has proj_size");
  expect_fit(starts.size() == (cell == "lstm" ? 2 : 1));
  const Sizes order = call.flag("batch_first") ? Sizes{1, 0, 2} : Sizes{0, 1, 2};
  Array x = permuted(call.operand(), order);
  std::vector<std::vector<Array>> lasts(starts.size());
  for (int64_t layer = 0; layer < layers; ++layer) {
    if (layer > 0 && call.flag("train")) x = with_dropout(x, call.real("dropout"));
    std::vector<Array> outputs;
    for (int64_t i = layer * directions; i < (layer + 1) * directions; ++i) {
      std::vector<Array> states = starts;
      for (Array& state : states) state = selected(state, 0, i);
      const auto own = weights.begin() + (i * each);
      const std::vector<Array> results =
          recur(cell, x, {own, own + each}, states, i % directions == 1);
      outputs.push_back(results[0]);
      for (size_t j = 0; j < lasts.size(); ++j) lasts[j].push_back(unsqueezed(results[j + 1], 0));
    }
    x = concatenated(outputs, 2);
  }
  std::vector<Array> results{permuted(x, order)};
  for (const std::vector<Array>& parts : lasts) results.push_back(concatenated(parts, 0));
  return results;
}

/// A layer over one position.
Results recurrent_cell(const Invocation& call, const std::string& cell) {
  std::vector<Array> weights{call.array("w_ih"), call.array("w_hh")};
  if (call.has("b_ih")) weights.insert(weights.end(), {call.array("b_ih"), call.array("b_hh")});
  const std::vector<Array> results =
      recur(cell, unsqueezed(call.operand(), 0), weights, call.arrays("hx"), false);
  return std::vector(results.begin() + 1, results.end());
}

}  // namespace

Rules recurrence_rules() {
  Rules rules;
  for (const std::string cell : {"rnn_tanh", "rnn_relu", "lstm", "gru"}) {
    rules[cell] = [=](const Invocation& call) { return recurrent_layers(call, cell); };
    rules[cell + "_cell"] = [=](const Invocation& call) { return recurrent_cell(call, cell); };
  }
  return rules;
}

}  // namespace meshc::importer
