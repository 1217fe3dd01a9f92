// Matrix products, in all their spellings.

#include <sstream>

#include "tools/import/aten/invocation.h"

namespace meshc::importer {
namespace {

Array matmul(const Array& x, const Array& y) {
  const auto leading = [](const Array& a) {
    return Array{a.term, {a.axes.begin(), a.axes.end() - std::min<int64_t>(a.rank(), 2)}};
  };
  Graph& graph = x.graph();
  const Letter inner = graph.letter_like(x.axis(-1));
  Letters axes = common_axes({leading(x), leading(y)}), left = axes, right = axes;
  if (x.rank() > 1) left.push_back(axes.emplace_back(graph.letter_like(x.axis(-2))));
  left.push_back(inner), right.push_back(inner);
  if (y.rank() > 1) right.push_back(axes.emplace_back(graph.letter_like(y.axis(-1))));
  return {product(x.at(left), y.as(x.type()).at(right), {inner}), axes};
}

Results linear(const Invocation& call) {
  const Array weight = call.array("weight");
  const Array y = matmul(call.operand(), weight.rank() == 2 ? permuted(weight, {1, 0}) : weight);
  return call.has("bias") ? y.with(y.term + call.array("bias").at(y.axes)) : y;
}

/// beta * self + alpha * the product, in which a beta of zero hides even NaN.
Results add_product(const Invocation& call) {
  const double alpha = call.real("alpha", 1), beta = call.real("beta", 1);
  return call.map({matmul(call.operand(1), call.operand(2)), call.operand(0)}, call.type(),
                  [&](auto t) { return beta == 0 ? alpha * t[0] : alpha * t[0] + beta * t[1]; });
}

/// Each run of rows has a matrix of its own, and `ends` says where the runs end.
Results grouped_product(const Invocation& call) {
  const Array x = call.operand(0).apart(), table = call.operand(1).apart();
  if (x.rank() != 2 || table.rank() != 3 || !call.has("offs") || call.has("bias"))
    throw Unsupported("it is not of rows in groups and a stack of matrices");
  const Letter rows = x.axes[0], experts = table.axes[0], summed = table.axes[1];
  return Array{
      call.graph.make({Op::grouped,
                       Type::f32,
                       {x.at({rows, summed}), table.term, call.array("offs").at({experts})},
                       {experts, summed, rows},
                       {rows}}),
      {rows, table.axes[2]}};
}

/// The letters of an equation's subscripts. Those of an ellipsis count from its right end.
class Subscripts {
 public:
  std::vector<int> parse(const std::string& text, int64_t rank) {
    const size_t dots = text.find("...");
    std::vector<int> keys(text.begin(), text.end());
    if (dots == std::string::npos) return keys;
    const int64_t hidden = rank < 0 ? most_hidden_ : rank + 3 - std::ssize(text);
    most_hidden_ = std::max(most_hidden_, hidden);
    keys.erase(keys.begin() + dots, keys.begin() + dots + 3);
    for (int i = 1; i <= hidden; ++i) keys.insert(keys.begin() + dots, -i);
    return keys;
  }

  void note(const std::vector<int>& keys, const Array& x) {
    expect_fit(std::ssize(keys) == x.rank());
    for (int64_t i = 0; i < x.rank(); ++i) {
      if (!letters_.contains(keys[i]) || x.size(i) != 1)
        letters_[keys[i]] = x.graph().letter_like(x.axes[i]);
    }
  }

  Letters letters(const std::vector<int>& keys) const {
    Letters all;
    for (const int key : keys) all = united(all, {letters_.at(key)});
    if (all.size() != keys.size()) throw Unsupported("it takes a diagonal");
    return all;
  }

 private:
  std::map<int, Letter> letters_;
  int64_t most_hidden_ = 0;
};

Results einsum(const Invocation& call) {
  std::string equation = call.text("equation");
  std::erase(equation, ' ');
  const size_t arrow = equation.find("->");
  std::string written = arrow == std::string::npos ? "..." : equation.substr(arrow + 2);
  for (char c = 'A'; arrow == std::string::npos && c <= 'z'; ++c) {
    if (std::ranges::count(equation, c) == 1) written += c;
  }
  const std::vector<Array> operands = call.arrays("tensors");
  Subscripts subscripts;
  std::vector<std::vector<int>> keys;
  std::istringstream read(equation.substr(0, arrow));
  for (const Array& x : operands) {
    std::string text;
    std::getline(read, text, ',');
    subscripts.note(keys.emplace_back(subscripts.parse(text, x.rank())), x);
  }
  const Letters axes = subscripts.letters(subscripts.parse(written, -1));
  Term result;
  Letters pending;
  for (size_t i = 0; i < operands.size(); ++i) {
    Letters needed = axes;
    for (size_t j = i + 1; j < keys.size(); ++j)
      needed = united(needed, subscripts.letters(keys[j]));
    const Letters own = subscripts.letters(keys[i]), alone = without(without(own, needed), pending);
    const Term x = reduce("sum", operands[i].as(call.type()).at(own), alone);
    pending = united(pending, without(own, alone));
    const Letters summed = without(pending, needed);
    result = i == 0 ? x : product(result, x, summed);
    pending = without(pending, summed);
  }
  return Array{result, axes};
}

Results tensordot(const Invocation& call) {
  const Array x = call.operand(0).apart(), y = call.operand(1).apart();
  const Sizes left = call.integers("dims_self"), right = call.integers("dims_other");
  Letters summed, own = y.axes;
  for (size_t i = 0; i < left.size(); ++i)
    summed = united(summed, {own[y.position(right.at(i))] = x.axis(left[i])});
  expect_fit(summed.size() == left.size());
  return Array{product(x.term, y.at(own), summed), without(united(x.axes, own), summed)};
}

Results cross(const Invocation& call) {
  const Letters axes = common_axes({call.operand(0), call.operand(1)});
  const Array x{call.operand(0).at(axes), axes}, y{call.operand(1).at(axes), axes};
  const Letter letter = x.axis(call.integer("dim", -1));
  call.graph.pin(letter);
  const auto turned = [&](const Array& v, double by) {
    return along("roll", v.term, {letter}, {by});
  };
  return x.with(turned(x, -1) * turned(y, 1) - turned(x, 1) * turned(y, -1));
}

}  // namespace

Rules product_rules() {
  Rules rules{{"linear", linear},
              {"addmm", add_product},
              {"baddbmm", add_product},
              {"einsum", einsum},
              {"tensordot", tensordot},
              {"linalg_cross", cross},
              {"bilinear",
               [](const Invocation& call) {
                 const Array x = call.operand(0), weight = call.array("weight").apart();
                 const Letters rows = without(x.axes, {x.axis(-1)});
                 const Letter out = weight.axis(0), left = weight.axis(1), right = weight.axis(2);
                 Term y = product(product(x.at(united(rows, {left})), weight.term, {left}),
                                  call.operand(1).at(united(rows, {right})), {right});
                 if (call.has("bias")) y = y + call.array("bias").at({out});
                 return Array{y, united(rows, {out})};
               }},
              {"_grouped_mm", grouped_product},
              {"transformers.grouped_mm_fallback", grouped_product},
              {"outer", [](const Invocation& call) {
                 return call.map({unsqueezed(call.operand(0), 1), call.operand(1)}, call.type(),
                                 [](auto t) { return t[0] * t[1]; });
               }}};
  for (const char* name : {"matmul", "mm", "bmm", "mv", "dot", "vdot"})
    rules[name] = [](const Invocation& call) { return matmul(call.operand(0), call.operand(1)); };
  return rules;
}

}  // namespace meshc::importer
