// What the search needs to know of a model, read off its whole program.
#pragma once

#include <set>

#include "ir/named/ops.h"

namespace meshc {

using Names = std::set<std::string>;

struct Profile {
  explicit Profile(named::FunctionOp function);

  /// Whether `name` and one of `others` meet in an op, and so cannot share a mesh dimension.
  bool conflicts(const std::string& name, const Names& others) const;
  /// Whether `name` is a stack's, or in a product, or in much of the other work.
  bool isMajor(const std::string& name) const { return major.contains(name); }

  /// Of each dimension that could be split. One name may have several.
  std::map<std::string, std::set<int64_t>> sizes;
  /// The dimensions of stacks, of examples, of inputs, and of parameters.
  Names stacks, examples, ofInputs, ofParameters;
  /// Dimensions that together split most of the products, the best first.
  std::vector<Names> families;

  struct Variable {
    Extents shape;
    bool hasGradient;
  };
  std::vector<Variable> variables;
  /// What all the products give, going forward and backward.
  double productEntries = 0;
  int64_t ops = 0;

 private:
  void add(mlir::Operation* op);
  Names grow(const Names& family, const std::map<Names, double>& work, double leastGain) const;
  void findFamilies();

  Names major;
  std::map<std::string, Names> neighbours;
  /// By the dimensions that meet: the work of products, and the entries of other ops.
  std::map<Names, double> productWork, otherWork;
};

bool overlap(const Names& a, const Names& b);

}  // namespace meshc
