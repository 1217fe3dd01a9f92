// Builds terms, under the names that meshc's language has for them.
#pragma once

#include <optional>

#include "tools/import/graph/graph.h"

namespace meshc::importer {

inline constexpr double kNoLabel = -100;

/// A term, or a number that takes the type of the term beside it.
struct Operand {
  Operand(Term term) : term(std::move(term)) {}
  template <class Number>
    requires std::is_arithmetic_v<Number>
  Operand(Number number) : number(static_cast<double>(number)) {}
  Term term;
  double number = 0;
};

Term literal(Graph& graph, double value, Type type);
Term iota(Graph& graph, Letter letter);
Term size_of(Graph& graph, Letter letter);

/// A pointwise function or operator. Its operands have one type, but for the condition of "where".
Term pointwise(const std::string& name, const std::vector<Operand>& operands);
Term cast(const Term& x, Type type);
inline Term where(const Term& condition, const Operand& x, const Operand& y) {
  return pointwise("where", {condition, x, y});
}
inline Term operator+(const Operand& x, const Operand& y) { return pointwise("+", {x, y}); }
inline Term operator-(const Operand& x, const Operand& y) { return pointwise("-", {x, y}); }
inline Term operator*(const Operand& x, const Operand& y) { return pointwise("*", {x, y}); }
inline Term operator/(const Operand& x, const Operand& y) { return pointwise("/", {x, y}); }
inline Term operator-(const Term& x) { return pointwise("neg", {x}); }

/// The square root, with a gradient of zero at zero, as PyTorch's norms have it.
Term safe_root(const Term& x);

Term reduce(const std::string& name, const Term& x, const Letters& letters);
Term product(const Term& x, const Term& y, const Letters& summed);
Term along(const std::string& name, const Term& x, const Letters& letters,
           std::vector<double> numbers = {});
Term gather(const Term& table, const Term& ids, Letter letter);
/// The positions along `from` of the entries of `x`, from the largest down along `to`.
Term top_k(const Term& x, Letter from, Letter to);
/// Whether it holds each position of some dimension once along `letter`, as a sort gives them.
bool is_permutation(const Term& x, Letter letter);
Term select(const Term& x, Letter letter, int64_t position);
/// The same entries in row-major order. No letter has size 1, unless the lists are the same.
Term reshape(Term x, const Letters& from, const Letters& to);
/// The letters of both lists, cut wherever the sizes so far have one product.
std::vector<std::pair<Letters, Letters>> reshape_groups(const Graph& graph, const Letters& from,
                                                        const Letters& to);

/// The value of a pointwise call, if its literals decide it or leave one operand.
std::optional<Term> fold(const Call& call);

}  // namespace meshc::importer
