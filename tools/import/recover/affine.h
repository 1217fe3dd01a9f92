// Integers that are linear in the positions along some letters, at any size.
#pragma once

#include "tools/import/graph/arithmetic.h"

namespace meshc::importer {

struct Affine {
  /// None is zero.
  std::map<Letter, double> slopes;
  double offset = 0;

  Affine plus(const Affine& other, double factor) const;
  Affine times(double factor) const { return Affine().plus(*this, factor); }
  bool is_at_least(double bound) const;
};

std::optional<Affine> affine_of(const Term& x);

/// For an ordering of integers, what is at least zero exactly where it holds.
std::optional<Affine> margin_of(const std::string& comparison, const Term& x, const Term& y);

}  // namespace meshc::importer
