// A call as an expression of meshc's language.
#pragma once

#include "tools/import/print/declarations.h"

namespace meshc::importer {

struct Expression {
  std::string text;
  /// How loosely its outermost operator binds. It is 0 without one.
  int looseness = 0;
  /// Whether it is a C++ number rather than a Tensor.
  bool is_number = false;
};

class Expressions {
 public:
  Expressions(const Graph& graph, const Names& names, const Users& users,
              Declarations& declarations)
      : graph_(graph), names_(names), users_(users), declared_(declarations) {}

  /// What stands for each node that has been printed: a variable, or its whole expression.
  std::unordered_map<const Node*, Expression> values;

  Expression of(const Node& node);
  /// An operand as a Tensor with the node's names, and at least the `needed` letters.
  std::string tensor(const Node& node, size_t position, const Letters& needed = {});
  /// The same with exactly these letters, in their order.
  std::string in_order(const Node& node, size_t position, const Letters& letters);
  std::string shape(const Node& node, const Letters& letters);

 private:
  Expression operand(const Node& node, size_t position);
  Expression renamed(const Node& node, const Term& operand);
  std::string over(const Node& node, const Letters& letters);
  std::string position(const Node& node, double index);

  Expression pointwise(const Node& node);
  std::string parameter(const Node& node);
  std::string slice(const Node& node);
  std::string conv(const Node& node);
  std::string attention(const Node& node);
  std::string recurrence(const Node& node);
  std::string layer(const Node& node);
  std::string library_call(const Node& node);

  const Graph& graph_;
  const Names& names_;
  const Users& users_;
  Declarations& declared_;
};

}  // namespace meshc::importer
