#include "tools/check/check.h"

#include "ir/layout/syntax.h"
#include "llvm/ADT/StringExtras.h"
#include "tools/check/explain.h"
#include "tools/check/fixes.h"
#include "tools/check/functions.h"
#include "tools/check/reserve.h"
#include "tools/estimate/estimate.h"
#include "tools/toolchain/executable.h"
#include "tools/toolchain/toolchain.h"

namespace meshc {
namespace {

constexpr size_t kLargestListed = 5;

Costs costsOf(const Summary& summary, const Validation& validation, const Options& options) {
  Costs costs{.target = options.target + " (" + makeTarget(options)->arch + ")",
              .parameters = summary.parameters};
  Rules applied = validation.layout.rules;
  std::erase_if(applied, [&](const Rule& rule) { return !validation.matches(rule); });
  costs.layout = printRules(applied);
  for (const auto& [name, size] : validation.layout.mesh) costs.mesh.emplace_back(name, size);
  const auto [parameters, gradients, optimizer, activations, cache, arena] = summary.memory;
  const int64_t reserve = options.target == "cuda"
                              ? cudaReserve(summary, validation.layout.mesh, hardwareOf(options))
                              : 0;
  const int64_t gaps =
      std::max<int64_t>(arena - parameters - gradients - optimizer - activations - cache, 0);
  costs.memory = {parameters,     gradients,       optimizer, activations,
                  gaps + reserve, arena + reserve, cache};
  costs.overlap_budget = summary.overlapBudget;
  for (const auto& [kind, axes, elements, bytes, count] : summary.collectives) {
    costs.collectives.push_back({kind, axes, elements, bytes, count});
  }
  return costs;
}

Diagnostic overMemory(const Summary& summary, int64_t peak, int64_t limit, const Options& options) {
  Diagnostic diagnostic{"memory-limit",
                        say("each device needs {0}, which is {1} over the limit of {2} (from {3})",
                            describeBytes(peak), describeBytes(peak - limit), describeBytes(limit),
                            options.originOf("memory-limit"))};
  for (const PlacedBuffer& buffer : llvm::ArrayRef(summary.buffers).take_front(kLargestListed)) {
    diagnostic.notes.push_back(describeBytes(buffer.bytes) + ": " + describeBuffer(buffer));
  }
  if (options.generates()) {
    diagnostic.notes.emplace_back(
        "split the largest buffers' dimensions over more devices, or lower the batch or the "
        "length");
    return diagnostic;
  }
  diagnostic.notes.push_back(
      say("split the largest buffers' dimensions over more devices, or try {0} for activations and "
          "{1} for the rest",
          options.predicts() ? "--eval-batch" : "--microbatches and --recompute",
          options.predicts() ? "--zero 3" : "--zero"));
  return diagnostic;
}

std::optional<Diagnostic> overCommunication(const Costs& costs, int64_t limit,
                                            const Options& options) {
  const int64_t total = costs.bytes_communicated();
  if (total <= limit) return std::nullopt;
  std::vector<Costs::Collective> calls = costs.collectives;
  auto bytesOf = [](const Costs::Collective& call) { return call.bytes * call.count; };
  Diagnostic diagnostic{
      "communication-limit",
      say("each device communicates {0} ({1} bytes) in a step, over the limit of {2} (from {3})",
          describeBytes(total), total, describeBytes(limit),
          options.originOf("communication-limit"))};
  std::ranges::stable_sort(calls, std::greater(), bytesOf);
  for (const Costs::Collective& call : llvm::ArrayRef(calls).take_front(kLargestListed)) {
    diagnostic.notes.push_back(say("{0}: {1} x {2} of {3} over {4}", describeBytes(bytesOf(call)),
                                   call.count, call.kind, describeBytes(call.bytes),
                                   llvm::join(call.axes, ", ")));
  }
  return diagnostic;
}

}  // namespace

Validation diagnose(ModelSource& source, const Options& options, Report& report) {
  Validation validation = validate(source, options);
  std::optional<std::vector<Fix>> forErrors;
  // Each search validates the whole layout again.
  constexpr int kWarningsWithFixes = 16;
  int warnings = 0;
  for (const Finding& finding : validation.findings) {
    Diagnostic& diagnostic = report.diagnostics.emplace_back(finding.diagnostic);
    if (finding.isError()) {
      // One list serves all errors, as each of its fixes cures them all.
      if (!forErrors) forErrors.emplace(findFixes(source, options, validation, finding));
      diagnostic.fixes = *forErrors;
    } else if (++warnings <= kWarningsWithFixes) {
      diagnostic.fixes = findFixes(source, options, validation, finding);
    }
  }
  return validation;
}

mlir::OwningOpRef<mlir::ModuleOp> scheduleFor(const Hardware& hardware,
                                              const Validation& validation) {
  mlir::OwningOpRef<mlir::ModuleOp> module = validation.laidOut();
  named::programOf(*module).setTargetAttr(capabilitiesOf(hardware.target, module->getContext()));
  runPhases(*module, Phase::Validate, Phase::Schedule);
  return module;
}

mlir::OwningOpRef<mlir::ModuleOp> compileAndMeasure(const Validation& validation,
                                                    const Options& options, Report& report) {
  mlir::OwningOpRef<mlir::ModuleOp> module = compileProgram(validation, options, Phase::Schedule);
  named::FunctionOp main = named::mainFunctionOf(*module);
  const named::FunctionOp largest =
      std::ranges::max(llvm::to_vector(main.getProgram().getOps<named::FunctionOp>()), {},
                       [](named::FunctionOp function) { return function.getArenaBytes(); });
  const bool evaluationIsLarger = largest != main;
  Summary summary = summarize(main);
  if (evaluationIsLarger) {
    const Summary evaluation = summarize(largest);
    summary.memory.activations =
        std::max(summary.memory.activations, evaluation.memory.activations);
    summary.buffers = evaluation.buffers;
  }
  Costs& costs = report.costs.emplace(costsOf(summary, validation, options));
  if (options.hardware) {
    const Hardware hardware = hardwareOf(options);
    const auto other =
        hardware.target == options.target ? nullptr : scheduleFor(hardware, validation);
    costs.estimate = estimate(named::mainFunctionOf(other ? *other : *module), hardware,
                              *validation.source, options);
  }
  if (options.memoryLimit && costs.memory.peak > *options.memoryLimit) {
    report.diagnostics.push_back(at(
        module->getLoc(), overMemory(summary, costs.memory.peak, *options.memoryLimit, options)));
    if (evaluationIsLarger && options.trains()) {
      report.diagnostics.back().notes.push_back(
          say("these are the evaluation's, which needs {0} more than training; lower --eval-batch",
              describeBytes(summary.memory.arena - main.getArenaBytesAttr().getInt())));
    }
  }
  if (const auto over =
          overCommunication(costs, options.communicationLimit.value_or(INT64_MAX), options)) {
    report.diagnostics.push_back(at(module->getLoc(), *over));
  }
  return module;
}

void checkModel(ModelSources& sources, const Options& options, Report& report) {
  checkArch(options);
  const Validation validation = diagnose(sources.get(options.model), options, report);
  if (validation.ok()) compileAndMeasure(validation, options, report);
}

std::vector<std::string> inputFiles(const Options& options, const ModelSource& source) {
  std::vector<std::string> inputs = source.sourceFiles();
  llvm::append_range(inputs, ownLibraries());
  if (!options.config.empty()) inputs.push_back(options.config);
  if (!options.schema.empty()) inputs.push_back(options.schema);
  if (options.hardware && !isBuiltInHardware(*options.hardware))
    inputs.push_back(*options.hardware);
  return inputs;
}

}  // namespace meshc
