#include "tools/import/graph/arithmetic.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <set>

namespace meshc::importer {
namespace {

std::optional<double> evaluate(const std::string& name, double x, double y) {
  using Function = double (*)(double, double);
  static const std::map<std::string, Function> kFunctions{
      {"+", [](double a, double b) { return a + b; }},
      {"-", [](double a, double b) { return a - b; }},
      {"*", [](double a, double b) { return a * b; }},
      {"/", [](double a, double b) { return a / b; }},
      {"==", [](double a, double b) -> double { return a == b; }},
      {"!=", [](double a, double b) -> double { return a != b; }},
      {"<", [](double a, double b) -> double { return a < b; }},
      {"<=", [](double a, double b) -> double { return a <= b; }},
      {">", [](double a, double b) -> double { return a > b; }},
      {">=", [](double a, double b) -> double { return a >= b; }},
      {"!", [](double a, double) -> double { return a == 0; }},
      {"neg", [](double a, double) { return -a; }},
      {"abs", [](double a, double) { return std::abs(a); }},
      {"sqrt", [](double a, double) { return std::sqrt(a); }},
      {"rsqrt", [](double a, double) { return 1 / std::sqrt(a); }},
      {"reciprocal", [](double a, double) { return 1 / a; }},
      {"log", [](double a, double) { return std::log(a); }},
      {"pow", [](double a, double b) { return std::pow(a, b); }},
      {"maximum", [](double a, double b) { return std::max(a, b); }},
      {"minimum", [](double a, double b) { return std::min(a, b); }},
      {"cast", [](double a, double) { return a; }},
      {"stop_gradient", [](double a, double) { return a; }}};
  const auto found = kFunctions.find(name);
  return found == kFunctions.end() ? std::nullopt : std::optional(found->second(x, y));
}

}  // namespace

Term literal(Graph& graph, double value, Type type) {
  if (type == Type::boolean) value = value != 0 ? 1 : 0;
  if (type == Type::i32)
    value = std::isnan(value) ? 0 : std::clamp<double>(std::trunc(value), INT32_MIN, INT32_MAX);
  if (std::isfinite(value)) value = std::clamp<double>(value, -FLT_MAX, FLT_MAX);
  return graph.make({.op = Op::literal, .type = type, .numbers = {value + 0.0}});
}

Term iota(Graph& graph, Letter letter) {
  if (graph.size(letter) == 1) return literal(graph, 0, Type::i32);
  return graph.make({.op = Op::iota, .type = Type::i32, .produced = {letter}});
}

Term size_of(Graph& graph, Letter letter) {
  return graph.make({.op = Op::size, .type = Type::i32, .consumed = {graph.letter_like(letter)}});
}

Term pointwise(const std::string& name, const std::vector<Operand>& operands) {
  static const std::set<std::string> kTests{"==", "!=", "<", "<=", ">", ">=", "is_finite"};
  Graph* graph = nullptr;
  Type type = Type::f32;
  for (const Operand& operand : operands) {
    if (operand.term.node == nullptr) continue;
    graph = operand.term->graph;
    if (name != "where" || &operand != operands.data()) type = operand.term->type;
  }
  Call call{
      .op = Op::pointwise, .type = kTests.contains(name) ? Type::boolean : type, .name = name};
  for (const auto& [term, number] : operands)
    call.operands.push_back(term.node != nullptr ? term : literal(*graph, number, type));
  return graph->make(std::move(call));
}

Term cast(const Term& x, Type type) {
  if (x->type == type) return x;
  if (type == Type::boolean) return pointwise("!=", {x, 0});
  return x.graph().make({.op = Op::pointwise, .type = type, .operands = {x}, .name = "cast"});
}

Term safe_root(const Term& x) {
  const Term is_zero = pointwise("==", {x, 0});
  return where(is_zero, 0, pointwise("sqrt", {where(is_zero, 1, x)}));
}

Term reduce(const std::string& name, const Term& x, const Letters& letters) {
  Graph& graph = x.graph();
  Letters reduced = letters;
  std::erase_if(reduced, [&](Letter letter) { return !x.has(letter) && graph.size(letter) == 1; });
  if (reduced.empty()) return x;
  return graph.make({Op::reduce, x->type, {x}, reduced, {}, name});
}

Term product(const Term& x, const Term& y, const Letters& summed) {
  Graph& graph = x.graph();
  Letters real = summed;
  std::erase_if(real, [&](Letter l) { return !x.has(l) && !y.has(l) && graph.size(l) == 1; });
  if (real.empty() || x->type != Type::f32) return reduce("sum", x * y, real);
  return graph.make({Op::product, Type::f32, {x, y}, real});
}

Term along(const std::string& name, const Term& x, const Letters& letters,
           std::vector<double> numbers) {
  return x.graph().make({Op::along, x->type, {x}, letters, letters, name, std::move(numbers)});
}

Term gather(const Term& table, const Term& ids, Letter letter) {
  return table.graph().make({Op::gather, table->type, {table, ids}, {letter}});
}

Term top_k(const Term& x, Letter from, Letter to) {
  return x.graph().make({Op::top_k, Type::i32, {x}, {from}, {to}});
}

bool is_permutation(const Term& x, Letter letter) {
  return x.is(Op::top_k) && x.open().produced[0] == letter &&
         x.graph().extent(letter) == x.graph().extent(x->consumed[0]);
}

Term select(const Term& x, Letter letter, int64_t position) {
  if (!x.has(letter)) return x;
  // An axis that is squeezed or broadcast must not grow.
  if (x.graph().size(letter) == 1) x.graph().pin(letter);
  return x.graph().make(
      {Op::select, x->type, {x}, {letter}, {}, "", {static_cast<double>(position)}});
}

std::vector<std::pair<Letters, Letters>> reshape_groups(const Graph& graph, const Letters& from,
                                                        const Letters& to) {
  std::vector<std::pair<Letters, Letters>> groups;
  int64_t read = 1, written = 1;
  for (size_t i = 0, j = 0; i < from.size() || j < to.size();) {
    if (read == written) groups.emplace_back();
    if (j == to.size() || (i < from.size() && read <= written)) {
      read *= graph.size(groups.back().first.emplace_back(from[i++]));
    } else {
      written *= graph.size(groups.back().second.emplace_back(to[j++]));
    }
  }
  return groups;
}

Term reshape(Term x, const Letters& from, const Letters& to) {
  if (from == to) return x;
  Graph& graph = x.graph();
  for (const auto& [read, written] : reshape_groups(graph, from, to)) {
    if (read.size() == 1 && written.size() == 1) {
      graph.extents.join(graph.extent(read[0]), graph.extent(written[0]));
      x = x.relabelled(read, written);
    } else if (without(read, x.letters) != read) {
      x = graph.make({Op::reshape, x->type, {x}, read, written});
    }
  }
  return x;
}

std::optional<Term> fold(const Call& call) {
  const std::string& name = call.name;
  const Term &x = call.operands.front(), &y = call.operands.back();
  if (name == "where") {
    if (x.is(Op::literal)) return x.is_literal(0) ? y : call.operands[1];
    return call.operands[1] == y ? std::optional(y) : std::nullopt;
  }
  if (x.is(Op::literal) && y.is(Op::literal)) {
    if (const auto value = evaluate(name, x->numbers[0], y->numbers[0]))
      return literal(x.graph(), *value, call.type);
  }
  if (name == "stop_gradient" && !x->is_learned) return x;
  if (name == "!" && x.is(Op::pointwise, name)) return x.open().operands[0];
  if ((name == "!=" || name == "==") && y.is_literal(0) && x.is(Op::pointwise, "cast") &&
      x->operands[0]->type <= x->type) {
    const Term truth = cast(x.open().operands[0], Type::boolean);
    return name == "!=" ? truth : pointwise("!", {truth});
  }
  const bool is_logical = name == "&&" || name == "||";
  const double neutral = name == "+" || name == "-" || name == "||" ? 0 : 1;
  if (!is_logical && name != "+" && name != "-" && name != "*" && name != "/") return std::nullopt;
  if (y.is_literal(neutral)) return x;
  if (x.is_literal(neutral) && name != "-" && name != "/") return y;
  if (is_logical && (x.is(Op::literal) || x == y)) return x;
  if (is_logical && y.is(Op::literal)) return y;
  return std::nullopt;
}

}  // namespace meshc::importer
