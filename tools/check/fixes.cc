// A fix starts with one remedy for a finding. While errors remain, it adds a remedy for the first
// of them, of a preferred kind if there is one. Every step is tried by appending its arguments.

#include "tools/check/fixes.h"

#include "ir/layout/syntax.h"
#include "tools/check/check.h"
#include "tools/check/remedies.h"

namespace meshc {
namespace {

using Kind = Remedy::Kind;

/// These bound the time that one fix may take to complete.
constexpr int kMaxTrials = 96, kMaxCompilations = 2;
/// The errors for each of which a fix leaves its dimension whole, and pads the others.
constexpr size_t kMaxLeftWhole = 4;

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
  FixSearch(ModelSource& source, const Options& options, Kind preferred)
      : source(source), options(options), preferred(preferred) {}

  /// Extends `fix`, which leads to `before`, by `remedy` and whatever else it takes to pass.
  std::optional<Fix> complete(const Fix& fix, const Validation& before, const Finding& finding,
                              const Remedy& remedy) {
    for (const Fix& step : remedy.tries) {
      if (++trials > kMaxTrials || compilations == kMaxCompilations) break;
      const Fix extended = combine(fix, step);
      const Options tried = options.with(extended.args);
      const Validation after = validate(source, tried);
      if (!isProgress(before, after, finding, remedy.kind)) continue;
      return finish(extended, after, tried);
    }
    return std::nullopt;
  }

  /// Extends `fix`, which gives `tried` and leads to `after`, by whatever it takes to pass.
  std::optional<Fix> finish(const Fix& fix, const Validation& after, const Options& tried) {
    if (after.ok()) return meetsLimits(after, tried) ? std::optional(fix) : std::nullopt;
    std::vector<Remedy> next = remediesFor(after, tried, after.findings.front());
    // A second mesh would undo the first.
    std::erase_if(
        next, [&](const Remedy& other) { return other.kind == Kind::Mesh && changesMesh(fix); });
    std::ranges::stable_partition(next,
                                  [&](const Remedy& other) { return other.kind == preferred; });
    for (const Remedy& further : next) {
      if (auto whole = complete(fix, after, after.findings.front(), further)) return whole;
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
  Kind preferred;
  int trials = 0, compilations = 0;
};

/// One remedy for all errors is seldom the best: 25 heads had better stay whole, while a
/// vocabulary loses nothing by padding.
std::vector<Fix> leaveOneWhole(ModelSource& source, const Options& options, const Validation& v) {
  std::vector<const Finding*> indivisible;
  for (const Finding& each : v.findings) {
    if (each.misfit && each.misfit->kind == Misfit::Kind::Indivisible) indivisible.push_back(&each);
  }
  std::vector<Fix> fixes;
  if (indivisible.size() < 2) return fixes;
  for (const Finding* error : llvm::ArrayRef(indivisible).take_front(kMaxLeftWhole)) {
    for (const Remedy& remedy : remediesFor(v, options, *error)) {
      if (remedy.kind != Kind::Rules) continue;
      const auto fix = FixSearch(source, options, Kind::Pad).complete({}, v, *error, remedy);
      if (fix && llvm::is_contained(fix->args, "--pad")) fixes.push_back(*fix);
    }
  }
  return fixes;
}

/// Where errors are too many or too entangled to cure one by one, this starts from no rules, which
/// any model fits, and takes back each rule that brings no error.
std::optional<Fix> keepRulesThatFit(ModelSource& source, const Options& options,
                                    const Validation& v) {
  if (!v.module) return std::nullopt;
  auto countErrors = [&](const Rules& kept) {
    const Validation tried = validate(source, options.with({"--layout", printRules(kept)}));
    // Under --strict, a mesh dimension is idle until its rule is back.
    return llvm::count_if(tried.findings,
                          [](const Finding& f) { return f.isError() && f.idle.empty(); });
  };
  Rules kept, dropped;
  const auto unavoidable = countErrors(kept);
  for (const Rule& rule : v.layout.rules) {
    if (llvm::is_contained(v.dormantRules, rule)) continue;
    kept.push_back(rule);
    if (countErrors(kept) <= unavoidable) continue;
    kept.pop_back();
    dropped.push_back(rule);
  }
  if (dropped.empty()) return std::nullopt;
  const Fix fix = dropRules(v, dropped).tries.front();
  const Options tried = options.with(fix.args);
  return FixSearch(source, options, Kind::Rules).finish(fix, validate(source, tried), tried);
}

}  // namespace

std::vector<Fix> findFixes(ModelSource& source, const Options& options,
                           const Validation& validation, const Finding& finding) {
  std::vector<Fix> fixes;
  size_t meshes = 0;
  for (const Remedy& remedy : remediesFor(validation, options, finding)) {
    if (remedy.kind == Kind::Mesh && meshes == kMeshesOffered) continue;
    // After a new mesh, padding is what changes the job least.
    const Kind preferred = remedy.kind == Kind::Mesh ? Kind::Pad : remedy.kind;
    const std::optional<Fix> fix =
        FixSearch(source, options, preferred).complete({}, validation, finding, remedy);
    if (!fix || std::ranges::count(fixes, fix->args, &Fix::args) != 0) continue;
    fixes.push_back(*fix);
    if (fix->args.size() == 2 && remedy.kind == Kind::Pad)
      fixes.back().description += ", which changes no result";
    meshes += remedy.kind == Kind::Mesh ? 1 : 0;
  }
  if (!finding.isError()) return fixes;
  for (const Fix& fix : leaveOneWhole(source, options, validation)) {
    if (std::ranges::count(fixes, fix.args, &Fix::args) == 0) fixes.push_back(fix);
  }
  if (fixes.empty()) {
    if (const auto fix = keepRulesThatFit(source, options, validation)) fixes.push_back(*fix);
  }
  return fixes;
}

}  // namespace meshc
