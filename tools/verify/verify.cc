#include "tools/verify/verify.h"

#include "ir/named/examples.h"
#include "passes/evaluate/rows.h"
#include "tools/base/text.h"
#include "tools/check/check.h"
#include "tools/check/functions.h"
#include "tools/verify/comparison.h"

namespace meshc {
namespace {

/// Shares by which to change the weights, so that activations move somewhat more than another order
/// of their sums would move them. In 16 bits, less would mostly be rounded away.
std::array<double, 3> perturbationsFor(named::Precision precision) {
  if (precision == named::Precision::f32) return {0x1p-20, 0x1p-18, 0x1p-16};
  const double rounding = precision == named::Precision::bf16 ? 0x1p-9 : 0x1p-12;
  return {rounding, 2 * rounding, 4 * rounding};
}

/// Two batches and one row more, so that the last is mostly padding. Where no row reads another,
/// one device takes them all at once, with no padding and nothing to add up.
int64_t rowsToEvaluate(const Validation& validation, const Options& options, Options& single) {
  if (options.generates())
    return 2 * named::numElements(named::exampleDims(named::mainFunctionOf(validation.module))) + 1;
  const named::FunctionOp inference = recordedInference(validation, options);
  if (!inference) return 0;
  const RowAnalysis analysis(inference);
  if (analysis.needsFullBatches() != nullptr) return analysis.batch();
  const int64_t rows = 2 * analysis.batch() + 1;
  const named::FunctionOp atOnce = inferenceOfRows(validation, options, rows);
  if (atOnce && !RowAnalysis(atOnce).couplesRows()) single.evalBatch = rows;
  return rows;
}

}  // namespace

std::string verifyModel(ModelSources& sources, const Options& options, Report& report) {
  ModelSource& source = sources.get(options.model);
  const Validation validation = diagnose(source, options, report);
  if (!validation.ok()) return "";
  const auto module = compileAndMeasure(validation, options, report);
  if (!report.ok()) return "";

  Options single = options.with({"--mesh=", "--layout=", "--microbatches=1", "--interleave=1",
                                 "--zero=0", "--recompute=none"});
  single.strict = false;
  const int64_t rows = rowsToEvaluate(validation, options, single);
  const ScratchFolder scratch;
  Options split = options;
  if (!options.trains() && options.init.empty()) {
    single.init = split.init = scratch / "weights";
    writeInitialWeights(named::programOf(*module), split.init);
  }
  const Results actual = Trial(*module, split, rows, "the layout").run();
  Report unreported;
  const Trial whole(*compileAndMeasure(validate(source, single), single, unreported), single, rows,
                    "one device");
  const Results expected = whole.run();

  named::ProgramOp program = named::programOf(validation.module);
  Comparer comparer(program, actual, expected);
  const bool needsAllowance = !comparer.departures().empty();
  for (const auto [seed, share] : llvm::enumerate(perturbationsFor(program.getPrecision()))) {
    if (comparer.departures().empty() || !options.trains()) break;
    // An activation that lies at a kink crosses it in one of two opposite runs.
    comparer.allowFor(whole.runPerturbed(share, seed));
    comparer.allowFor(whole.runPerturbed(-share, seed));
  }
  llvm::append_range(report.diagnostics, comparer.departures());

  // The allowance for 16 bits is wide enough to hide a fault, which f32 shows.
  if (report.ok() && needsAllowance && program.getPrecision() != named::Precision::f32) {
    Options full = options.with({"--precision=f32", "--reduce-precision=f32"});
    full.memoryLimit = full.communicationLimit = std::nullopt;
    Report inFull;
    verifyModel(sources, full, inFull);
    for (Diagnostic& diagnostic : inFull.diagnostics) {
      if (diagnostic.severity != Diagnostic::Severity::error) continue;
      diagnostic.notes.emplace_back("this is with --precision f32");
      report.diagnostics.push_back(diagnostic);
    }
  }
  return report.ok() ? comparer.describeAgreement() : "";
}

}  // namespace meshc
