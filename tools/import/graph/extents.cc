#include "tools/import/graph/extents.h"

#include <algorithm>

namespace meshc::importer {

Extent Extents::add(int64_t size) {
  const auto extent = static_cast<Extent>(entries_.size());
  entries_.push_back({size, extent, {}});
  return extent;
}

Extent Extents::find(Extent extent) const {
  while (entries_[extent].parent != extent)
    extent = entries_[extent].parent = entries_[entries_[extent].parent].parent;
  return extent;
}

void Extents::join(Extent a, Extent b) {
  a = find(a), b = find(b);
  if (!entries_[a].parts.empty() || !entries_[b].parts.empty()) return;
  entries_[std::max(a, b)].parent = std::min(a, b);
}

void Extents::equate(std::vector<Extent> a, std::vector<Extent> b) {
  equations_.emplace_back(std::move(a), std::move(b));
}

void Extents::factor() {
  for (auto& [a, b] : equations_) match(std::move(a), std::move(b));
  equations_.clear();
}

void Extents::match(std::vector<Extent> a, std::vector<Extent> b) {
  std::ranges::reverse(a);
  std::ranges::reverse(b);
  const auto slowest = [&](std::vector<Extent>& pending) {
    const std::vector<Extent> own = factors(pending.back());
    pending.pop_back();
    pending.insert(pending.end(), own.rbegin(), own.rend());
    return own.front();
  };
  while (!a.empty() && !b.empty()) {
    Extent small = slowest(a), large = slowest(b);
    if (size(small) == size(large)) {
      join(small, large);
      a.pop_back(), b.pop_back();
      continue;
    }
    if (size(small) > size(large)) std::swap(small, large);
    if (size(large) % size(small) != 0) return;
    const Extent rest = add(size(large) / size(small));
    entries_[large].parts = {small, rest};
  }
}

std::vector<Extent> Extents::factors(Extent extent) const {
  extent = find(extent);
  if (entries_[extent].parts.empty()) return {extent};
  std::vector<Extent> all;
  for (const Extent part : entries_[extent].parts)
    std::ranges::copy(factors(part), std::back_inserter(all));
  return all;
}

void Extents::define(Extent extent, Formula formula) {
  if (formula.terms.size() == 1 && formula.offset == 0 && formula.scale == formula.divisor &&
      size(extent) == size(formula.terms[0])) {
    join(extent, formula.terms[0]);
  } else {
    definitions_.emplace_back(extent, std::move(formula));
  }
}

}  // namespace meshc::importer
