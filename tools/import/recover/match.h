// Takes pointwise terms apart.
#pragma once

#include "tools/import/graph/arithmetic.h"

namespace meshc::importer {

/// Those of `x`, if it is the pointwise function `name`, and otherwise none.
inline std::vector<Term> operands_of(const Term& x, std::string_view name) {
  return x.is(Op::pointwise, name) ? x.open().operands : std::vector<Term>();
}

/// Two operands, in both orders.
inline std::vector<std::pair<Term, Term>> either_way(const std::vector<Term>& operands) {
  if (operands.size() != 2) return {};
  return {{operands[0], operands[1]}, {operands[1], operands[0]}};
}

inline std::vector<std::pair<Term, Term>> either_way(const Term& x, std::string_view name) {
  return either_way(operands_of(x, name));
}

}  // namespace meshc::importer
