// A fix starts with one remedy for a finding. While errors remain, it adds a remedy for the first
// of them, of the same kind if there is one. Every step is tried by appending its arguments.

#include "tools/check/fixes.h"

#include "ir/layout/syntax.h"
#include "tools/check/check.h"
#include "tools/check/remedies.h"

namespace meshc {
namespace {

using Kind = Remedy::Kind;

/// These bound the time that one fix may take to complete.
constexpr int kMaxTrials = 96, kMaxCompilations = 2;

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
