#include "tools/check/remedies.h"

#include <cmath>

#include "ir/layout/syntax.h"
#include "llvm/ADT/StringExtras.h"
#include "tools/base/diagnostics.h"
#include "tools/base/divisors.h"
#include "tools/check/placement.h"

namespace meshc {
namespace {

using Kind = Remedy::Kind;

constexpr size_t kMeshesConsidered = 4096;
constexpr int64_t kSizesTried = 12;

/// A dimension's own size may be bound to that of an earlier one, which is then the one to set.
Remedy resize(const Validation& v, const Extent& dim, Kind kind) {
  std::vector<std::string> names;
  for (named::DeclareOp op : mlir::ModuleOp(v.module).getOps<named::DeclareOp>()) {
    if (!op.getDimension() || op.getValue() != std::to_string(dim.size)) continue;
    names.insert(op.getName() == dim.name ? names.begin() : names.end(), op.getName().str());
  }
  const int64_t ways = v.layout.ways(v.layout.axesOf(dim.name)), below = dim.size / ways * ways;
  Remedy remedy{kind};
  for (int64_t i = 0; i < kSizesTried; ++i) {
    const int64_t size = kind == Kind::Grow ? below + (i + 1) * ways : below - i * ways;
    if (size <= 0) break;
    for (const std::string& name : names) remedy.tries.push_back(setDimension(name, size));
  }
  return remedy;
}

bool dividesAll(const Validation& v, const Extents& mesh) {
  const Layout layout{mesh, v.layout.rules, v.layout.follows};
  return llvm::all_of(v.dimensions, [&](const Extent& dim) {
    return dim.size % layout.ways(layout.axesOf(dim.name)) == 0 ||
           llvm::is_contained(v.padded, dim.name);
  });
}

double ratio(int64_t a, int64_t b) {
  return std::abs(std::log2(static_cast<double>(a) / static_cast<double>(b)));
}

std::vector<Remedy> otherParallelisms(const Validation& v, const Options& options,
                                      int64_t devices) {
  std::vector<int64_t> choices = divisorsOf(devices);
  // Where no choice passes by itself, a fix goes on to pad what the new mesh does not divide.
  auto passes = [&](int64_t m) { return dividesAll(v, standardMesh(devices, m)); };
  if (llvm::any_of(choices, passes)) std::erase_if(choices, std::not_fn(passes));
  std::ranges::stable_sort(choices, {},
                           [&](int64_t m) { return ratio(m, options.modelParallelism); });
  std::vector<Remedy> remedies;
  remedies.reserve(choices.size());
  for (const int64_t m : choices) {
    remedies.push_back({Kind::Mesh,
                        {{say("use model parallelism {0}: the mesh {1}", m,
                              printExtents(standardMesh(devices, m))),
                          {"--model-parallelism", std::to_string(m)}}}});
  }
  return remedies;
}

/// Spreads `devices` over the dimensions of `mesh` from `axis` on, which are 1 so far.
void factorize(const Validation& v, Extents& mesh, size_t axis, int64_t devices,
               std::vector<Extents>& found, size_t& budget) {
  if (budget == 0) return;
  --budget;
  if (!dividesAll(v, mesh)) return;
  if (axis == mesh.size()) return found.push_back(mesh);
  for (const int64_t size : axis + 1 == mesh.size() ? std::vector{devices} : divisorsOf(devices)) {
    mesh[axis].size = size;
    factorize(v, mesh, axis + 1, devices / size, found, budget);
  }
  mesh[axis].size = 1;
}

/// Meshes of as many devices, over the present dimensions and those that only the rules name.
std::vector<Remedy> otherMeshes(const Validation& v) {
  Extents present = v.layout.mesh;
  for (const Rule& rule : v.layout.rules) {
    if (!v.hasDimension(rule.dimension) || !v.layout.axesOf(rule).empty() ||
        !isDimensionName(rule.target()))
      continue;
    if (std::ranges::count(present, rule.target(), &Extent::name) == 0)
      present.push_back({rule.target(), 1});
  }
  Extents mesh = present;
  for (Extent& dim : mesh) dim.size = 1;
  std::vector<Extents> found;
  size_t budget = kMeshesConsidered;
  factorize(v, mesh, 0, v.layout.deviceCount(), found, budget);
  std::ranges::stable_sort(found, {}, [&](const Extents& other) {
    double distance = 0;
    for (const auto& [a, b] : llvm::zip(present, other)) distance += ratio(a.size, b.size);
    return distance;
  });
  std::vector<Remedy> remedies;
  for (Extents& other : llvm::MutableArrayRef(found).take_front(2 * kMeshesOffered)) {
    // The present dimensions stay even at size 1, as rules may name them by position.
    other.erase(std::remove_if(other.begin() + std::ssize(v.layout.mesh), other.end(),
                               [](const Extent& dim) { return dim.size == 1; }),
                other.end());
    remedies.push_back(
        {Kind::Mesh, {{"use the mesh " + printExtents(other), {"--mesh", printExtents(other)}}}});
  }
  return remedies;
}

Remedy changeRules(const Validation& v, const Rules& removed, const Rules& added) {
  Rules rules = v.layout.rules;
  std::erase_if(rules, [&](const Rule& rule) {
    return llvm::is_contained(removed, rule) || llvm::is_contained(v.dormantRules, rule);
  });
  llvm::append_range(rules, added);
  std::string description = say("write {0} for {1}", printRules(added), printRules(removed));
  if (added.empty())
    description = say("drop the rule{0} {1}", removed.size() == 1 ? "" : "s", printRules(removed));
  if (removed.empty()) description = "add the rule " + printRules(added);
  return {Kind::Rules, {{description, {"--layout", printRules(rules)}}}};
}

std::vector<Remedy> remediesForMisfit(const Validation& v, const Options& options,
                                      const Misfit& misfit) {
  std::vector<Remedy> remedies;
  const Extent& dim = misfit.dimensions.front();
  if (misfit.kind == Misfit::Kind::AmbiguousRules) {
    const Rules rules = v.layout.rulesFor(dim.name);
    for (const Rule& kept : rules) {
      Rules others = rules;
      std::erase(others, kept);
      remedies.push_back(dropRules(v, others));
    }
    Rule joined{rules[0].dimension};
    for (const Rule& rule : rules) llvm::append_range(joined.axes, rule.axes);
    remedies.push_back(changeRules(v, rules, {joined}));
    return remedies;
  }
  if (misfit.kind == Misfit::Kind::Indivisible) {
    remedies = {resize(v, dim, Kind::Grow), resize(v, dim, Kind::Shrink)};
    llvm::append_range(remedies, options.devices ? otherParallelisms(v, options, *options.devices)
                                                 : otherMeshes(v));
    remedies.push_back({Kind::Pad, {{"pad " + dim.name, {"--pad", dim.name}}}});
    // Any one of them that stays split would make the others grow with it.
    Rules rules;
    for (const Extent& each : misfit.dimensions) {
      for (const Rule& rule : v.layout.rulesFor(each.name)) {
        if (!llvm::is_contained(rules, rule)) rules.push_back(rule);
      }
    }
    remedies.push_back(dropRules(v, rules));
    return remedies;
  }
  for (const Extent& each : llvm::reverse(misfit.dimensions))
    remedies.push_back(dropRules(v, v.layout.rulesFor(each.name)));
  return remedies;
}

std::vector<Remedy> otherEvaluationBatches(const Validation& v, int64_t batch, const Extent& dim) {
  const int64_t ways = v.layout.ways(v.layout.axesOf(dim.name));
  const int64_t unit = std::max<int64_t>(batch / dim.size, 1) * ways, below = batch / unit * unit;
  std::vector<Remedy> remedies;
  for (const auto& [kind, size] : {std::pair(Kind::Grow, below + unit), {Kind::Shrink, below}}) {
    if (size == 0 || size > INT32_MAX) continue;
    remedies.push_back(
        {kind,
         {{say("evaluate {0} rows at a time", size), {"--eval-batch", std::to_string(size)}}}});
  }
  return remedies;
}

}  // namespace

std::vector<Remedy> remediesFor(const Validation& v, const Options& options,
                                const Finding& finding) {
  if (finding.misfit && finding.ofEvaluation)
    return otherEvaluationBatches(v, options.evalBatch.value_or(1), finding.misfit->dimensions[0]);
  if (finding.misfit) return remediesForMisfit(v, options, *finding.misfit);
  if (finding.diagnostic.code == "model-parallelism")
    return otherParallelisms(v, options, options.devices.value_or(1));
  std::vector<Remedy> remedies;
  remedies.reserve(finding.remedies.size());
  for (const Fix& fix : finding.remedies) remedies.push_back({Kind::Strategy, {fix}});
  if (finding.rule) {
    if (finding.correction)
      remedies.push_back(changeRules(v, {*finding.rule}, {*finding.correction}));
    remedies.push_back(dropRules(v, {*finding.rule}));
  } else if (!finding.idle.empty()) {
    Remedy use{Kind::Rules};
    for (const Extent& dim : v.dimensions) {
      if (dim.size == 1 || !v.layout.axesOf(dim.name).empty()) continue;
      if (dim.size % v.layout.ways(v.layout.axesOf(Rule{dim.name, {finding.idle}})) != 0) continue;
      use.tries.push_back(changeRules(v, {}, {{dim.name, {finding.idle}}}).tries[0]);
    }
    Extents smaller = v.layout.mesh;
    std::ranges::find(smaller, finding.idle, &Extent::name)->size = 1;
    remedies = {use,
                {Kind::Mesh,
                 {{"use fewer devices: the mesh " + printExtents(smaller),
                   {"--mesh", printExtents(smaller)}}}}};
  }
  return remedies;
}

Remedy dropRules(const Validation& v, const Rules& rules) { return changeRules(v, rules, {}); }

Fix setDimension(const std::string& name, int64_t size) {
  return {say("set {0} to {1}", name, size), {"--set", say("{0}={1}", name, size)}};
}

}  // namespace meshc
