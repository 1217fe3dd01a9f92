#include "tools/plan/plan.h"

#include <iostream>

#include "tools/base/diagnostics.h"
#include "tools/check/check.h"
#include "tools/check/placement.h"
#include "tools/estimate/estimate.h"
#include "tools/plan/search.h"

namespace meshc {
namespace {

/// Plans that the search accepts can still fail the full check, by their evaluation.
constexpr size_t kSpareChecks = 12;

bool isAuto(const Options& options) {
  return options.layout && llvm::StringRef(*options.layout).trim().equals_insensitive("auto");
}

class Planner {
 public:
  Planner(ModelSources& sources, const Options& options, const Validation& model,
          const Hardware& hardware)
      : sources(sources),
        options(options),
        model(model),
        hardware(hardware),
        space(model, options, hardware),
        trials(model.module, options, hardware) {}

  void run(Planning& planning) {
    const auto [tried, isComplete] = search(space, trials, Goal::Fastest);
    planning.tried = std::ssize(tried);
    planning.isComplete = isComplete;
    std::set<Arguments> layouts;
    std::vector<Report> refusals;
    for (const Tried& each : tried) {
      if (!each.outcome.fits() || std::ssize(planning.plans) == options.top ||
          refusals.size() == kSpareChecks)
        break;
      // Only the best strategy of each layout is listed.
      const Arguments args = each.candidate.arguments(), layout(args.begin(), args.begin() + 4);
      if (layouts.contains(layout)) continue;
      // One that is ranked lower for an odd rule, or for being less plain, is not listed at all.
      if (!planning.plans.empty() &&
          each.outcome.times.step < planning.plans.back().costs.estimate->step_seconds)
        continue;
      Report report = check(args);
      if (!report.ok()) {
        report.diagnostics.back().notes.push_back("that is under the fastest plan found, " +
                                                  shellWords(args));
        refusals.push_back(std::move(report));
        continue;
      }
      layouts.insert(layout);
      planning.plans.push_back({args, *report.costs, reasonsFor(each)});
    }
    if (!planning.plans.empty()) return;
    if (!refusals.empty()) {
      planning.report.diagnostics = refusals[0].diagnostics;
    } else if (!tried.empty()) {
      planning.report.diagnostics.push_back(nothingFits(tried[0]));
    } else {
      planning.report.diagnostics = nothingIsValid();
    }
  }

 private:
  Report check(const Arguments& args) {
    Options planned = options.with(args);
    planned.hardware = hardware.name;
    // The search has not compiled the evaluation, which may need more memory.
    if (!planned.memoryLimit && options.target == hardware.target) {
      planned.memoryLimit = trials.limit(Layout{*requestedMesh(planned)}.deviceCount());
    }
    return reportOf(options.model, [&](Report& report) { checkModel(sources, planned, report); });
  }

  /// What each mesh dimension does, and what would happen without each strategy.
  std::vector<std::string> reasonsFor(const Tried& plan) {
    const Candidate& c = plan.candidate;
    std::vector<std::string> reasons;
    for (const auto [i, axis] : llvm::enumerate(c.axes)) {
      if (axis.size == 1) continue;
      const Spread spread = spreadOf({static_cast<int64_t>(i)}, c.layout.mesh, hardware);
      reasons.push_back(axis.dims.empty()
                            ? say("{0} splits nothing: its {1} devices repeat each other's work, "
                                  "so fewer would do",
                                  axis.name, axis.size)
                            : say("{0} splits {1} {2} ways, {3}", axis.name,
                                  llvm::join(axis.dims, ", "), axis.size,
                                  spread.nodes == 1 ? "inside a node" : "between nodes"));
    }
    std::vector<Candidate> plainer;
    std::vector<const char*> dropped;
    auto without = [&](const char* option, auto Candidate::* member) {
      if (!space.isFree(option) || c.*member == Candidate{}.*member) return;
      plainer.emplace_back(c).*member = Candidate{}.*member;
      dropped.push_back(option);
    };
    without("--microbatches", &Candidate::microbatches);
    without("--interleave", &Candidate::interleave);
    without("--zero", &Candidate::zero);
    without("--recompute", &Candidate::recompute);
    for (const auto& [option, outcome] : llvm::zip(dropped, trials.run(plainer))) {
      if (!outcome) continue;
      reasons.push_back(outcome->fits() ? say("without {0}, a step would take {1}", option,
                                              describeSeconds(outcome->times.step))
                                        : say("without {0}, a device would need {1}", option,
                                              describeBytes(outcome->peak)));
    }
    return reasons;
  }

  Diagnostic nothingFits(const Tried& smallest) {
    const Outcome& least = smallest.outcome;
    Diagnostic diagnostic{"nothing-fits",
                          say("each layout found for {0} devices that fits in memory communicates "
                              "over the limit of {1} (from {2})",
                              space.devices, describeBytes(options.communicationLimit.value_or(0)),
                              options.originOf("communication-limit"))};
    if (least.peak > least.limit) {
      diagnostic.message = say(
          "no layout found for {0} devices fits: the smallest needs {1} on each, which is {2} over "
          "the limit of {3} (from {4})",
          space.devices, describeBytes(least.peak), describeBytes(least.peak - least.limit),
          describeBytes(least.limit),
          options.memoryLimit ? options.originOf("memory-limit") : "the hardware " + hardware.name);
      diagnostic.notes.push_back("the smallest is " + shellWords(smallest.candidate.arguments()));
      addMoreDevices(least, diagnostic);
    }
    return diagnostic;
  }

  /// Doubles the devices for as long as that helps.
  void addMoreDevices(Outcome least, Diagnostic& diagnostic) {
    for (int64_t devices = 2 * space.devices, stalls = 0; devices <= kMaxDevices && stalls < 2;
         devices *= 2) {
      const Arguments more{"--devices", std::to_string(devices)};
      Options larger = options;
      larger.devices = devices;
      const std::vector<Tried> tried =
          search(Space(model, larger, hardware), trials, Goal::AnyThatFits).tried;
      if (tried.empty()) break;
      if (const Arguments args = tried[0].candidate.arguments();
          tried[0].outcome.fits() && check(args).ok()) {
        diagnostic.notes.push_back(say("{0} devices would do", devices));
        diagnostic.fixes.push_back({say("use {0} devices", devices), args});
        return;
      }
      stalls += tried[0].outcome.fullness() > 0.9 * least.fullness() ? 1 : 0;
      least = tried[0].outcome;
    }
    diagnostic.notes.emplace_back(
        "more devices do not help; lower the batch or the model's sizes, or fix fewer options");
  }

  std::vector<Diagnostic> nothingIsValid() {
    Report report;
    // Without rules of the user's, only what is wrong under any rules is worth saying.
    diagnose(*model.source, options.layout ? options : options.with({"--layout="}), report);
    std::erase_if(report.diagnostics,
                  [](const Diagnostic& d) { return d.code == "idle-mesh-dimension"; });
    report.diagnostics.push_back(
        {"nothing-fits",
         say("no layout found for {0} devices is valid with the options given", space.devices),
         {"leave out --mesh, --layout, --microbatches or --interleave, and they are searched "
          "too"}});
    return report.diagnostics;
  }

  ModelSources& sources;
  const Options& options;
  const Validation& model;
  const Hardware& hardware;
  Space space;
  Trials trials;
};

}  // namespace

Planning planModel(ModelSources& sources, const Options& given) {
  Options options = given;
  if (isAuto(options)) options.layout.reset();
  Planning planning{{options.model}};
  try {
    const Hardware hardware = hardwareOf(options);
    const Validation model = validate(sources.get(options.model), options);
    // The search cures the faults of a layout, and no others.
    for (const Finding& finding : model.findings) {
      if (!model.module || finding.diagnostic.code == "unknown-name") {
        planning.report.diagnostics.push_back(finding.diagnostic);
      }
    }
    if (planning.report.ok()) Planner(sources, options, model, hardware).run(planning);
  } catch (const Failure& failure) {
    planning.report.diagnostics.push_back(failure.diagnostic);
  }
  return planning;
}

Options withPlannedLayout(ModelSources& sources, const Options& options) {
  if (!isAuto(options)) return options;
  Options one = options;
  one.top = 1;
  const Planning planning = planModel(sources, one);
  if (planning.plans.empty()) throw Failure{planning.report.diagnostics.back()};
  std::cerr << "meshc: --layout auto is " << shellWords(planning.plans[0].args) << '\n';
  return options.with(planning.plans[0].args);
}

}  // namespace meshc
