#include "tools/check/strategies.h"

#include "passes/common/microbatches.h"
#include "passes/validate/shard_axes.h"
#include "passes/validate/strategy_faults.h"
#include "tools/base/diagnostics.h"
#include "tools/base/divisors.h"
#include "tools/check/remedies.h"

using namespace meshc::named;

namespace meshc {
namespace {

Fix setOption(const std::string& description, const std::string& option, int64_t value) {
  return {description, {"--" + option, std::to_string(value)}};
}

/// The divisors of `room` next to `given`, on either side.
std::vector<int64_t> nearestDivisors(int64_t room, int64_t given) {
  const std::vector<int64_t> divisors = divisorsOf(room);
  const auto above = std::ranges::upper_bound(divisors, given);
  std::vector<int64_t> nearest{above[-1]};
  if (above != divisors.end()) nearest.push_back(*above);
  return nearest;
}

Finding explainFault(const StrategyFault& fault, const Validation& v, const Options& options) {
  if (fault.kind == StrategyFault::Kind::StageAxis) {
    Finding finding{at(
        fault.location,
        {"stage-axis", fault.message, {"the stages work on different microbatches at any time"}})};
    finding.rule = v.layout.rulesFor(fault.dimension->name).front();
    return finding;
  }
  const bool isBatch = fault.kind == StrategyFault::Kind::Microbatches;
  Diagnostic diagnostic =
      isBatch ? Diagnostic{"microbatches", fault.message} : Diagnostic{"interleave", fault.message};
  const std::string option = diagnostic.code;
  const int64_t given = isBatch ? options.microbatches : options.interleave;
  diagnostic.notes.push_back(say("{0} is {1}", options.originOf(option), given));
  Finding finding{at(fault.location, diagnostic)};
  std::vector<int64_t> others{1};
  if (const std::optional<Extent> dim = fault.dimension) {
    const int64_t below = dim->size / fault.multiple * fault.multiple;
    for (const int64_t size : {below + fault.multiple, below}) {
      if (size != 0) finding.remedies.push_back(setDimension(dim->name, size));
    }
    others = nearestDivisors(llvm::divideCeilSigned(dim->size, fault.multiple / given), given);
  }
  for (const int64_t other : others) {
    finding.remedies.push_back(setOption(say("set {0} to {1}", option, other), option, other));
  }
  return finding;
}

/// Only splitting the program shows whether its examples, and its layers, can be taken apart.
std::optional<Finding> trySplitting(const Validation& v) {
  const mlir::OwningOpRef<mlir::ModuleOp> copy = mlir::ModuleOp(v.module).clone();
  FunctionOp function = mainFunctionOf(*copy);
  if (v.ok()) {
    v.applyTo(*copy);
  } else {
    function.getProgram().removeMeshAttr();
    function.getProgram().setInterleave(1);
    if (!microbatchDim(function, {})) return std::nullopt;
  }
  try {
    if (accumulates(function)) runPhases(*copy, Phase::Validate, Phase::Validate);
    return std::nullopt;
  } catch (const Failure& failure) {
    Finding finding{failure.diagnostic};
    finding.diagnostic.code = "inseparable";
    if (function.getMicrobatches() > 1) {
      finding.remedies.push_back(setOption("take the batch at once", "microbatches", 1));
    }
    for (ScanOp scan : mainFunctionOf(v.module).getOps<ScanOp>()) {
      if (!stageAxesOf(scan, v.layout).empty()) finding.rule = v.layout.rulesFor(scan.getDim())[0];
    }
    return finding;
  }
}

}  // namespace

std::vector<Finding> findStrategyErrors(const Validation& validation, const Options& options,
                                        const Padding& padding) {
  FunctionOp function = mainFunctionOf(validation.module);
  std::vector<Finding> findings;
  for (const StrategyFault& fault : findStrategyFaults(function, validation.layout, padding)) {
    findings.push_back(explainFault(fault, validation, options));
  }
  const bool splits =
      function.getMicrobatches() > 1 || !pipelineAxes(function, validation.layout).empty();
  if (!findings.empty() || !splits) return findings;
  if (std::optional<Finding> finding = trySplitting(validation)) return {*finding};
  return {};
}

std::vector<Finding> findIdleStrategies(const Validation& validation, const Options& options) {
  FunctionOp function = mainFunctionOf(validation.module);
  std::vector<Finding> findings;
  auto add = [&](const std::string& option, const std::string& off, const std::string& reason) {
    const std::string message = say("{0} has no effect: {1}", options.originOf(option), reason);
    findings.push_back({{"idle-strategy", message}});
    findings.back().remedies = {{say("set {0} to {1}", option, off), {"--" + option, off}}};
  };
  if (!options.trains()) {
    const std::string reason = say("an executable for {0} does not train", options.purpose);
    if (options.microbatches > 1) {
      add("microbatches", "1",
          say("--eval-batch sets the rows that are {0} at a time",
              options.predicts() ? "predicted" : "decoded"));
    }
    if (options.zero == 1 || options.zero == 2)
      add("zero", "0", "only stage 3 shards the parameters, and there is nothing else to shard");
    if (options.recompute != "none") add("recompute", "none", reason);
    if (options.optimizer != "adamw") add("optimizer", "adamw", reason);
    if (options.reducePrecision != "f32") add("reduce-precision", "f32", reason);
    if (options.zero < 3) return findings;
  }
  if (options.zero > 0 && chooseShardAxes(function.getProgram(), validation.layout).empty()) {
    add("zero", "0",
        "no mesh dimension splits the data, or replicates enough parameters to repay sharding");
  }
  if (options.trains() && options.recompute != "none" && function.getOps<ScanOp>().empty()) {
    add("recompute", "none", "it works on m.stack and m.scan, and the model has no stack or scan");
  }
  return findings;
}

}  // namespace meshc
