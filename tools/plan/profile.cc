#include "tools/plan/profile.h"

#include "ir/layout/syntax.h"
#include "passes/common/microbatches.h"

using namespace meshc::named;

namespace meshc {
namespace {

/// A dimension that no product has is in a family only if it splits this much of the other work.
constexpr double kLeastShare = 0.05;
constexpr size_t kMaxFamilies = 8;

Names namesOf(DimsRef dims) {
  Names names;
  for (const Dimension dim : dims) names.insert(dim.name.str());
  return names;
}

/// The share of `work` that splitting `names` divides.
double coverage(const std::map<Names, double>& work, const Names& names) {
  double covered = 0, total = 0;
  for (const auto& [dims, amount] : work) {
    total += amount;
    if (overlap(dims, names)) covered += amount;
  }
  return total == 0 ? 0 : covered / total;
}

}  // namespace

bool overlap(const Names& a, const Names& b) {
  return llvm::any_of(a, [&](const std::string& name) { return b.contains(name); });
}

Profile::Profile(FunctionOp function) : examples(namesOf(exampleDims(function))) {
  for (const mlir::StringAttr dim : stackDims(function)) stacks.insert(dim.str());
  for (InputOp op : function.getOps<InputOp>()) ofInputs.merge(namesOf(dimsOf(op)));
  for (VariableOp op : function.getProgram().getOps<VariableOp>()) {
    variables.push_back({toExtents(op.getType().getDims()), op.getKind() == VariableKind::trained});
    if (op.getKind() != VariableKind::cache) ofParameters.merge(namesOf(op.getType().getDims()));
  }
  Names whole;
  function.walk([&](Shardable op) {
    whole.merge(namesOf(op.getShardingRule().whole));
    add(op);
  });
  std::erase_if(sizes, [&](const auto& entry) {
    return whole.contains(entry.first) || !isDimensionName(entry.first) ||
           *entry.second.rbegin() == 1;
  });
  findFamilies();
}

void Profile::add(mlir::Operation* op) {
  ++ops;
  const Dims factors = llvm::cast<Shardable>(op).getShardingRule().factors;
  llvm::SmallVector<DimsRef> meetings{factors};
  for (const mlir::Value result : op->getResults()) meetings.push_back(dimsOf(result));
  for (const DimsRef dims : meetings) {
    for (const Dimension dim : dims) {
      sizes[dim.name.str()].insert(dim.size);
      neighbours[dim.name.str()].merge(namesOf(dims));
    }
  }
  const double runs = repeatsOf(op);
  const bool isProduct = multiplies(op);
  (isProduct ? productWork : otherWork)[namesOf(factors)] += runs * entriesOf(factors);
  if (isProduct && overlap(namesOf(meetings[1]), examples))
    productEntries += runs * entriesOf(meetings[1]);
}

bool Profile::conflicts(const std::string& name, const Names& others) const {
  // The stages' mesh dimension splits the stacks, and nothing else.
  if (!others.empty() && stacks.contains(name) != overlap(stacks, others)) return true;
  return overlap(neighbours.at(name), others);
}

/// Adds whichever dimension splits the most further work, while that is over `leastGain`.
Names Profile::grow(const Names& family, const std::map<Names, double>& work,
                    double leastGain) const {
  Names best = family;
  double most = coverage(work, family) + leastGain;
  for (const std::string& name : llvm::make_first_range(sizes)) {
    Names other = family;
    other.insert(name);
    if (conflicts(name, family) || coverage(work, other) <= most) continue;
    best = other;
    most = coverage(work, other);
  }
  return best == family ? family : grow(best, work, leastGain);
}

void Profile::findFamilies() {
  for (const std::string& first : llvm::make_first_range(sizes)) {
    const Names start{first};
    if (stacks.contains(first) || coverage(productWork, start) > 0 ||
        coverage(otherWork, start) >= kLeastShare) {
      major.insert(first);
    }
    if (stacks.contains(first) || !isMajor(first)) continue;
    const Names family = grow(grow(start, productWork, 0), otherWork, kLeastShare);
    if (!llvm::is_contained(families, family)) families.push_back(family);
  }
  std::ranges::stable_sort(families, std::greater(), [&](const Names& family) {
    return coverage(productWork, family) + kLeastShare * coverage(otherWork, family);
  });
  families.resize(std::min(families.size(), kMaxFamilies));
}

}  // namespace meshc
