#include "tools/import/print/expressions.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "tools/import/graph/arithmetic.h"
#include "tools/import/print/ids.h"

namespace meshc::importer {
namespace {

using Texts = std::vector<std::string>;

std::string called(std::string_view function, Texts arguments) {
  if (!arguments.empty() && arguments.back().empty()) arguments.pop_back();
  return fmt::format("{}({})", function, fmt::join(arguments, ", "));
}

const char* dtype(Type type) {
  return type == Type::f32 ? "DType::f32" : type == Type::i32 ? "DType::i32" : "DType::boolean";
}

Expression as_tensor(const Expression& x, Type type, const std::string& shape = "{}") {
  if (!x.is_number) return x;
  if (type == Type::f32) return {called("constant", {x.text, shape == "{}" ? "" : shape})};
  return {called("constant", {x.text, shape, dtype(type)})};
}

std::string within(const Expression& x, int looseness) {
  return x.looseness > looseness ? "(" + x.text + ")" : x.text;
}

std::string per_dim(const Sizes& values) {
  const bool are_alike = std::ranges::count(values, values[0]) == std::ssize(values);
  return are_alike ? std::to_string(values[0]) : fmt::format("{{{}}}", fmt::join(values, ", "));
}

/// Designated initializers, of those options that do not have their defaults.
struct Options {
  void add(const char* name, const std::string& value) {
    given.push_back(fmt::format(".{} = {}", name, value));
  }
  void add(const char* name, const Sizes& values, const Sizes& usual) {
    if (values != usual) add(name, per_dim(values));
  }
  std::string text() const { return given.empty() ? "" : braced(given); }
  Texts given;
};

Options sliding_options(const Sliding& s, const Sizes& usual_stride) {
  const Sizes zeros(s.taps.size(), 0), ones(s.taps.size(), 1);
  Options options;
  options.add("stride", s.stride, usual_stride.empty() ? ones : usual_stride);
  options.add("padding", s.padding, zeros);
  options.add("padding_after", s.padding_after, s.padding);
  options.add("dilation", s.dilation, ones);
  options.add("output_padding", s.output_padding, zeros);
  if (s.ceil_mode) options.add("ceil_mode", "true");
  if (!s.count_include_pad) options.add("count_include_pad", "false");
  return options;
}

std::string fill_text(double fill) {
  return fill == 0 ? "" : fill == kNoLabel ? "kNoLabel" : number(fill);
}

}  // namespace

std::string Expressions::shape(const Node& node, const Letters& letters) {
  Texts dims;
  for (const Letter letter : letters) dims.push_back(declared_.dim(node, letter));
  return braced(dims);
}

std::string Expressions::over(const Node& node, const Letters& letters) {
  return letters.size() == 1 ? declared_.dim(node, letters[0]) : shape(node, letters);
}

Expression Expressions::renamed(const Node& node, const Term& operand) {
  struct Rename {
    std::string from, to;
    Extent extent;
  };
  std::vector<Rename> pending;
  const Letters results = operand->results();
  for (size_t i = 0; i < results.size(); ++i) {
    const std::string &from = names_.of(*operand.node, results[i]),
                      &to = names_.of(node, operand.letters[i]);
    if (from != to) pending.push_back({from, to, graph_.extent(results[i])});
  }
  Expression x = values.at(operand.node);
  while (!pending.empty()) {
    const auto free = std::ranges::find_if(pending, [&](const Rename& r) {
      return std::ranges::count(pending, r.to, &Rename::from) == 0;
    });
    // Names that go round in a circle need a spare one.
    const auto next = free == pending.end() ? pending.begin() : free;
    const std::string to = free == pending.end() ? "spare_" + next->from : next->to;
    x = {called("rename", {x.text, declared_.dim(next->from, next->extent),
                           declared_.dim(to, next->extent)})};
    next->from = to;
    if (free != pending.end()) pending.erase(free);
  }
  return x;
}

Expression Expressions::operand(const Node& node, size_t position) {
  const Term& x = node.operands[position];
  switch (x->op) {
    case Op::literal:
      return {x->type == Type::i32 && x.is_literal(kNoLabel) ? "kNoLabel" : number(x->numbers[0]),
              x->numbers[0] < 0 ? 1 : 0, true};
    case Op::size: {
      const std::string size = declared_.size(graph_.extent(x->consumed[0]));
      return {size, size.find(' ') == std::string::npos ? 0 : 2, true};
    }
    case Op::iota:
      return {called("iota", {declared_.dim(node, x.letters[0])})};
    case Op::layer_index:
      return {"m.layer_index()"};
    default:
      return renamed(node, x);
  }
}

std::string Expressions::tensor(const Node& node, size_t position, const Letters& needed) {
  const Term& x = node.operands[position];
  const Letters all = united(without(needed, x.letters), x.letters);
  return all == x.letters ? as_tensor(operand(node, position), x->type).text
                          : in_order(node, position, all);
}

std::string Expressions::in_order(const Node& node, size_t position, const Letters& letters) {
  const Term& term = node.operands[position];
  const Expression x = operand(node, position);
  if (x.is_number) return as_tensor(x, term->type, shape(node, letters)).text;
  const bool is_known = (term.is(Op::input) && batch_axis(*term.node) <= 0) ||
                        term.is(Op::parameter) || letters.size() <= 1;
  return is_known && term.letters == letters ? x.text
                                             : called("broadcast", {x.text, shape(node, letters)});
}

Expression Expressions::pointwise(const Node& node) {
  static const std::map<std::string, int> kOperators{
      {"*", 2}, {"/", 2},  {"%", 2},  {"+", 3},  {"-", 3},  {"<", 4}, {"<=", 4},
      {">", 4}, {">=", 4}, {"==", 4}, {"!=", 4}, {"&&", 5}, {"||", 6}};
  const std::string& name = node.name;
  std::vector<Expression> x(node.operands.size());
  for (size_t i = 0; i < x.size(); ++i) x[i] = operand(node, i);
  if (name == "cast" && x[0].is_number && node.type == Type::f32) return x[0];
  // A number takes the type of the Tensor beside it, so there must be one.
  const size_t first = name == "where" ? 1 : 0;
  const bool needs_first = x.back().is_number || name == "pow";
  for (size_t i = 0; i < x.size(); ++i) {
    if (i < first || (i == first && needs_first) || name == "if_training")
      x[i] = as_tensor(x[i], node.operands[i]->type);
  }
  if (const auto found = kOperators.find(name); found != kOperators.end()) {
    const int own = found->second;
    if (name == "+" && x[1].is_number && x[1].text.starts_with('-'))
      return {within(x[0], own) + " - " + x[1].text.substr(1), own};
    return {fmt::format("{} {} {}", within(x[0], own == 4 ? 3 : own), name, within(x[1], own - 1)),
            own};
  }
  if (name == "neg" || name == "!") return {(name == "!" ? "!" : "-") + within(x[0], 0), 1};
  if (name == "if_training")
    return {fmt::format("m.is_training() ? {} : {}", x[0].text, x[1].text), 7};
  Texts arguments(x.size());
  std::ranges::transform(x, arguments.begin(), &Expression::text);
  if (name == "cast") arguments.emplace_back(dtype(node.type));
  return {called(name, arguments)};
}

std::string Expressions::parameter(const Node& node) {
  const Node* user = users_.at(&node).front();
  const bool is_vector = node.numbers.size() <= 1 && user->op == Op::pointwise;
  const std::string initializer = !is_vector          ? declared_.initializer()
                                  : user->name == "*" ? "ones()"
                                                      : "zeros()";
  if (std::ranges::count(node.numbers, 1) == std::ssize(node.numbers))
    return called("m.parameter", {quoted(node.stored), shape(node, node.produced), initializer});
  Texts axes;
  auto letter = node.produced.begin();
  for (const double count : node.numbers) {
    axes.push_back(shape(node, {letter, letter + static_cast<int64_t>(count)}));
    letter += static_cast<int64_t>(count);
  }
  return called("m.packed_parameter", {quoted(node.stored), braced(axes), initializer});
}

std::string Expressions::position(const Node& node, double index) {
  return index >= 0 ? number(index)
                    : declared_.dim(node, node.consumed[0]) + ".size - " + number(-index);
}

std::string Expressions::slice(const Node& node) {
  const double start = node.numbers[0], end = node.numbers[1];
  const std::string dim = declared_.dim(node, node.consumed[0]);
  std::string size = declared_.size(graph_.extent(node.produced[0]));
  if (const double lost = start - std::min(end, 0.0); start >= 0 && (end < 0 || end >= INT32_MAX))
    size = fmt::format("{}.size - {}", dim, number(lost));
  return called("slice", {tensor(node, 0, node.consumed), dim, position(node, start), size});
}

std::string Expressions::conv(const Node& node) {
  const Sliding sliding = Sliding::of(node);
  const auto taps = node.consumed.begin() + std::ssize(node.produced),
             summed = taps + std::ssize(node.produced);
  const Letters space(node.consumed.begin(), taps), in(summed, node.consumed.end());
  Options options = sliding_options(sliding, {});
  const Letters &own = node.operands[0].letters, &filter = node.operands[1].letters;
  if (const Letters groups = without(without(filter, without(filter, own)), in); !groups.empty())
    options.add("groups", shape(node, groups));
  const Letters order = united(united(without(filter, {taps, summed}), in), {taps, summed});
  return called(node.name, {tensor(node, 0, united(space, in)), in_order(node, 1, order),
                            shape(node, space), options.text()});
}

std::string Expressions::attention(const Node& node) {
  const Letter queries = node.consumed[0], keys = node.consumed[1], depth = node.consumed[2];
  Options options;
  const auto add_unless = [&](const char* name, size_t position, double usual) {
    if (!node.operands[position].is_literal(usual)) options.add(name, tensor(node, position));
  };
  if (!node.name.empty()) options.add("causal", "true");
  add_unless("mask", Attention::mask, 1);
  add_unless("bias", Attention::bias, 0);
  if (const double rate = node.numbers[Attention::dropout]; rate > 0)
    options.add("dropout", declared_.dropout_rate(rate));
  if (const double scale = node.numbers[Attention::scale];
      std::abs((scale * std::sqrt(graph_.size(depth))) - 1) > 1e-7)
    options.add("scale", number(scale));
  add_unless("window", Attention::window, Attention::kUnlimited);
  add_unless("lookahead", Attention::lookahead, Attention::kUnlimited);
  const Letters rows = united(without(node.results(), {node.consumed[3]}), {depth});
  return called("attention",
                {tensor(node, Attention::q, rows), tensor(node, Attention::k, {keys, depth}),
                 tensor(node, Attention::v, {keys, node.consumed[3]}), declared_.dim(node, queries),
                 declared_.dim(node, keys), declared_.dim(node, depth), options.text()});
}

std::string Expressions::recurrence(const Node& node) {
  const Letters& own = node.consumed;
  const Letters state = united(without(node.results(), own), {own[2]});
  Texts start;
  for (size_t i = 3; i < node.operands.size(); ++i) start.push_back(tensor(node, i, state));
  return called("recur",
                {"m", "Cell::" + node.name, tensor(node, 0, {own[0], own[1], own[2]}),
                 in_order(node, 1, {own[1], own[2], own[3]}), tensor(node, 2), braced(start),
                 declared_.dim(node, own[0]), node.numbers[0] != 0 ? "Direction::reverse" : ""}) +
         (has(node.produced, own[0]) ? ".outputs[0]" : ".carried[1]");
}

std::string Expressions::layer(const Node& node) {
  Texts arguments{"m", quoted(node.stored), tensor(node, 0, node.consumed)};
  std::string_view name = node.name;
  if (name.ends_with("norm")) {
    arguments.push_back(declared_.dim(node, node.consumed[0]));
    const bool is_usual = name == "batch_norm" && node.numbers == std::vector{1e-5, 0.1};
    if (!is_usual) std::ranges::transform(node.numbers, std::back_inserter(arguments), number);
  } else if (name.find("conv") == std::string::npos) {
    arguments.insert(arguments.end(), {shape(node, node.consumed), shape(node, node.produced),
                                       declared_.initializer()});
  } else {
    const Sliding sliding = Sliding::of(node);
    Options options = sliding_options(sliding, {});
    if (!name.starts_with("biased_")) options.add("bias", "false");
    name.remove_prefix(name.find("conv"));
    arguments.insert(arguments.end(), {declared_.dim(node, node.consumed.back()),
                                       declared_.dim(node, node.produced.back()),
                                       shape(node, without(node.consumed, {node.consumed.back()})),
                                       per_dim(sliding.taps), options.text()});
  }
  return called(name, arguments);
}

Expression Expressions::of(const Node& node) {
  return node.op == Op::pointwise ? pointwise(node) : Expression{library_call(node)};
}

std::string Expressions::library_call(const Node& node) {
  const Letters& consumed = node.consumed;
  const std::vector<double>& numbers = node.numbers;
  const auto x = [&] { return tensor(node, 0, consumed); };
  const auto dims = [&] { return over(node, consumed); };
  switch (node.op) {
    case Op::parameter:
      return parameter(node);
    case Op::state:
      return called("m.state", {quoted(node.stored), shape(node, node.produced), "from_file()"});
    case Op::random:
      return called(node.name,
                    {shape(node, node.produced), number(numbers[0]), number(numbers[1])});
    case Op::dropout:
      return called("dropout", {x(), declared_.dropout_rate(numbers[0])});
    case Op::product:
      return called("contract", {x(), tensor(node, 1, consumed), dims()});
    case Op::routed: {
      const Letters summed(consumed.begin() + 1, consumed.end());
      return called("contract_routed",
                    {tensor(node, 0, summed), tensor(node, 1, consumed), tensor(node, 2),
                     declared_.dim(node, consumed[0]), shape(node, summed)});
    }
    case Op::recurrence:
      return recurrence(node);
    case Op::reduce:
      return called(node.name, {x(), node.results().empty() && node.name != "argmax" &&
                                             node.name != "logsumexp"
                                         ? ""
                                         : dims()});
    case Op::along:
      if (node.name == "shift")
        return called("shift", {x(), dims(), number(numbers[0]), fill_text(numbers[1])});
      return called(node.name, {x(), dims(), numbers.empty() ? "" : number(numbers[0])});
    case Op::top_k:
      return called("top_k", {x(), dims(), over(node, node.produced)}) + ".indices";
    case Op::gather:
      if (const auto reach = reach_of(node.operands[1]);
          reach && reach->extent != graph_.extent(consumed[0])) {
        const std::string length = declared_.size(reach->extent);
        const bool fits = static_cast<double>(graph_.extents.size(reach->extent)) + reach->offset <=
                          static_cast<double>(graph_.size(consumed[0]));
        if (fits) {
          declared_.require(
              fmt::format("{}{} <= {}.size", length,
                          reach->offset == 0 ? "" : " + " + number(reach->offset), dims()),
              fmt::format("the table along {} has too few positions; lower {}",
                          names_.of(node, consumed[0]), length.substr(0, length.find('.'))));
        }
      }
      return called("gather", {x(), tensor(node, 1), dims()});
    case Op::select:
      return called("slice_at", {x(), dims(), position(node, numbers[0])});
    case Op::slice:
      return slice(node);
    case Op::pad:
      return called("pad",
                    {x(), dims(), number(numbers[0]), number(numbers[1]), fill_text(numbers[2])});
    case Op::concat: {
      Texts parts;
      for (size_t i = 0; i < consumed.size(); ++i)
        parts.push_back(
            tensor(node, i, united(without(node.results(), node.produced), {consumed[i]})));
      return called("concat", {braced(parts), over(node, node.produced)});
    }
    case Op::reshape: {
      const Letters kept = without(node.results(), node.produced);
      return called("reshape", {in_order(node, 0, united(kept, consumed)),
                                shape(node, united(kept, node.produced))});
    }
    case Op::conv:
      return conv(node);
    case Op::pool: {
      const Sliding sliding = Sliding::of(node);
      return called(node.name, {x(), shape(node, consumed), per_dim(sliding.taps),
                                sliding_options(sliding, sliding.taps).text()});
    }
    case Op::attention:
      return attention(node);
    case Op::rotate:
      return called("rotate", {x(), braced({tensor(node, 1), tensor(node, 2)}), dims()});
    case Op::cross_entropy:
      return called("cross_entropy", {x(), tensor(node, 1), declared_.dim(node, consumed[0])});
    case Op::layer:
      return layer(node);
    default:
      throw std::logic_error("an op has no expression");
  }
}

}  // namespace meshc::importer
