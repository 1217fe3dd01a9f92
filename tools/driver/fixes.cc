// A fix starts with one remedy for a finding. While errors remain, it adds a remedy for the first
// of them, of the same kind if there is one. Every step is tried by appending its arguments.

#include "tools/driver/fixes.h"

#include "ir/layout/syntax.h"
#include "llvm/ADT/StringExtras.h"
#include "tools/driver/check.h"
#include "tools/driver/diagnostics.h"
#include "tools/driver/divisors.h"
#include "tools/driver/placement.h"

namespace meshc {
namespace {

constexpr size_t kMeshesOffered = 3, kMeshesConsidered = 4096;
constexpr int64_t kSizesTried = 12;
/// These bound the time that one fix may take to complete.
constexpr int kMaxTrials = 96, kMaxCompilations = 2;

enum class Kind : uint8_t { Grow, Shrink, Mesh, Pad, Rules, Strategy };

/// The first of `tries` that cures its finding is the remedy.
struct Remedy {
  Kind kind;
  std::vector<Fix> tries;
};

/// A dimension's own size may be bound to that of an earlier one, which is then the one to set.
Remedy resize(const Validation& v, const Extent& dim, Kind kind) {
  std::vector<std::string> names;
  for (named::DeclareOp op : mlir::ModuleOp(v.module).getOps<named::DeclareOp>()) {
    if (!op.getDimension() || op.getValue() != std::to_string(dim.size)) continue;
    names.insert(op.getName() == dim.name ? names.begin() : names.end(), op.getName().str());
  }
  const int64_t ways = v.layout.ways(v.layout.axesOf(dim.name)), below = dim.size / ways * ways;
  Remedy remedy{kind};
  for (const std::string& name : names) {
    for (int64_t i = 0; i < kSizesTried; ++i) {
      const int64_t size = kind == Kind::Grow ? below + (i + 1) * ways : below - i * ways;
      if (size > 0)
        remedy.tries.push_back(
            {say("set {0} to {1}", name, size), {"--set", say("{0}={1}", name, size)}});
    }
  }
  llvm::stable_sort(remedy.tries, [&](const Fix& a, const Fix& b) {
    auto distance = [&](const Fix& fix) {
      return std::abs(std::stoll(fix.args[1].substr(fix.args[1].find('=') + 1)) - dim.size);
    };
    return distance(a) < distance(b);
  });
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
        !isDimensionName(rule.target))
      continue;
    if (std::ranges::count(present, rule.target, &Extent::name) == 0)
      present.push_back({rule.target, 1});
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
    return llvm::is_contained(removed, rule) || (v.rulesAreStandard && !v.matches(rule));
  });
  llvm::append_range(rules, added);
  std::string description = say("write {0} for {1}", printRules(added), printRules(removed));
  if (added.empty()) description = "drop the rule " + printRules(removed);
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
      remedies.push_back(changeRules(v, others, {}));
    }
    const std::string joined =
        llvm::join(llvm::map_range(rules, [](const Rule& rule) { return rule.target; }), "+");
    remedies.push_back(changeRules(v, rules, {{rules[0].dimension, joined}}));
    return remedies;
  }
  if (misfit.kind == Misfit::Kind::Indivisible) {
    remedies = {resize(v, dim, Kind::Grow), resize(v, dim, Kind::Shrink)};
    llvm::append_range(remedies, options.devices ? otherParallelisms(v, options, *options.devices)
                                                 : otherMeshes(v));
    remedies.push_back({Kind::Pad, {{"pad " + dim.name, {"--pad", dim.name}}}});
  }
  for (const Extent& each : llvm::reverse(misfit.dimensions))
    remedies.push_back(changeRules(v, v.layout.rulesFor(each.name), {}));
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
    remedies.push_back(changeRules(v, {*finding.rule}, {}));
  } else if (!finding.idle.empty()) {
    Remedy use{Kind::Rules};
    for (const Extent& dim : v.dimensions) {
      if (dim.size == 1 || !v.layout.axesOf(dim.name).empty()) continue;
      if (dim.size % v.layout.ways(v.layout.axesOf(Rule{dim.name, finding.idle})) != 0) continue;
      use.tries.push_back(changeRules(v, {}, {{dim.name, finding.idle}}).tries[0]);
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

/// What a finding is about, which stays the same while other findings are cured.
std::string subjectOf(const Finding& finding) {
  std::string subject = finding.diagnostic.code + " " + finding.idle;
  if (finding.rule) subject += printRules({*finding.rule});
  if (finding.misfit) subject += printExtents(finding.misfit->dimensions);
  if (!finding.remedies.empty()) subject += finding.diagnostic.message;
  return subject;
}

/// `later` after `earlier`, without the arguments that it overrides.
Fix combine(const Fix& earlier, const Fix& later) {
  Fix both{earlier.description.empty() ? later.description
                                       : earlier.description + ", and " + later.description,
           earlier.args};
  for (size_t i = 0; i < both.args.size(); i += 2) {
    if (both.args[i] != later.args[0]) continue;
    const bool accumulates = later.args[0] == "--set" || later.args[0] == "--pad";
    both.args[i + 1] = accumulates ? both.args[i + 1] + "," + later.args[1] : later.args[1];
    if (accumulates || i + 2 == both.args.size()) return both;
    both.args.erase(both.args.begin() + static_cast<ptrdiff_t>(i),
                    both.args.begin() + static_cast<ptrdiff_t>(i) + 2);
    break;
  }
  llvm::append_range(both.args, later.args);
  return both;
}

class FixSearch {
 public:
  FixSearch(ModelSource& source, const Options& options) : source(source), options(options) {}

  /// Extends `fix`, which leads to `before`, by `remedy` and whatever else it takes to pass.
  std::optional<Fix> complete(const Fix& fix, const Validation& before, const Finding& finding,
                              const Remedy& remedy) {
    for (const Fix& step : remedy.tries) {
      if (++trials > kMaxTrials || compilations == kMaxCompilations) break;
      const Fix extended = combine(fix, step);
      const Options tried = options.with(extended.args);
      const Validation after = validate(source, tried);
      if (!isProgress(before, after, finding, remedy.kind)) continue;
      if (after.ok()) return meetsLimits(after, tried) ? std::optional(extended) : std::nullopt;

      std::vector<Remedy> next = remediesFor(after, tried, after.findings.front());
      // A second mesh would undo the first, and padding is what changes the job least.
      std::erase_if(next, [&](const Remedy& other) {
        return other.kind == Kind::Mesh && changesMesh(extended);
      });
      const Kind preferred = remedy.kind == Kind::Mesh ? Kind::Pad : remedy.kind;
      std::ranges::stable_partition(next,
                                    [&](const Remedy& other) { return other.kind == preferred; });
      for (const Remedy& further : next) {
        if (auto whole = complete(extended, after, after.findings.front(), further)) return whole;
      }
      break;
    }
    return std::nullopt;
  }

 private:
  /// The finding is gone, and no misfit or fatal error has taken its place.
  static bool isProgress(const Validation& before, const Validation& after, const Finding& cured,
                         Kind kind) {
    if (!after.module) return false;
    auto misfits = [](const Validation& v) {
      return llvm::count_if(v.findings, [](const Finding& f) { return f.misfit.has_value(); });
    };
    auto refusals = [](const Validation& v) {
      return llvm::count_if(v.findings,
                            [](const Finding& f) { return f.diagnostic.code == "cannot-pad"; });
    };
    const bool remains =
        refusals(after) > refusals(before) || llvm::any_of(after.findings, [&](const Finding& f) {
          return subjectOf(f) == subjectOf(cured);
        });
    // A new mesh, or a rule that applies for the first time, may well bring a misfit of its own.
    const bool revealsMore = kind == Kind::Mesh || cured.rule ||
                             (cured.misfit && cured.misfit->kind == Misfit::Kind::AmbiguousRules);
    return !remains && (revealsMore || misfits(after) < misfits(before) + (cured.misfit ? 0 : 1));
  }

  static bool changesMesh(const Fix& fix) {
    return llvm::is_contained(fix.args, "--mesh") ||
           llvm::is_contained(fix.args, "--model-parallelism");
  }

  bool meetsLimits(const Validation& validation, const Options& tried) {
    if (!tried.memoryLimit && !tried.communicationLimit) return true;
    ++compilations;
    Report report;
    compileAndMeasure(validation, tried, report);
    return report.ok();
  }

  ModelSource& source;
  const Options& options;
  int trials = 0, compilations = 0;
};

}  // namespace

std::vector<Fix> findFixes(ModelSource& source, const Options& options,
                           const Validation& validation, const Finding& finding) {
  std::vector<Fix> fixes;
  size_t meshes = 0;
  for (const Remedy& remedy : remediesFor(validation, options, finding)) {
    if (remedy.kind == Kind::Mesh && meshes == kMeshesOffered) continue;
    const std::optional<Fix> fix =
        FixSearch(source, options).complete({}, validation, finding, remedy);
    if (!fix || std::ranges::count(fixes, fix->args, &Fix::args) != 0) continue;
    fixes.push_back(*fix);
    if (fix->args.size() == 2 && remedy.kind == Kind::Pad)
      fixes.back().description += ", which changes no result";
    meshes += remedy.kind == Kind::Mesh ? 1 : 0;
  }
  return fixes;
}

}  // namespace meshc
