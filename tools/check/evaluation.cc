#include "tools/check/evaluation.h"

#include "ir/loop/ops.h"
#include "ir/named/examples.h"
#include "mlir/Pass/PassManager.h"
#include "passes/evaluate/batch_size.h"
#include "passes/evaluate/rows.h"
#include "passes/passes.h"
#include "passes/validate/strategy_faults.h"
#include "tools/base/diagnostics.h"

using namespace meshc::named;

namespace meshc {
namespace {

[[noreturn]] void refuse(mlir::Location where, const std::string& message,
                         const std::string& remedy) {
  throw Failure{at(where, {"evaluation", message, {remedy}})};
}

void checkSameParameters(ProgramOp training, ProgramOp evaluation, int64_t batch) {
  llvm::StringMap<mlir::Type> types;
  for (VariableOp op : training.getOps<VariableOp>()) types[op.getName()] = op.getType();
  for (VariableOp op : evaluation.getOps<VariableOp>()) {
    if (types.lookup(op.getName()) == op.getType()) continue;
    refuse(op.getLoc(),
           say("the parameter '{0}' is another in evaluation than in training", op.getName()),
           say("if it depends on the batch, give --eval-batch {0}", batch));
  }
}

/// Sets the last of the examples' dimensions, so that they come to `rows` in all.
Options withRows(const Options& options, DimsRef examples, int64_t rows) {
  return options.with({"--set", say("{0}={1}", examples.back().name.getValue(),
                                    rows / numElements(examples.drop_back()))});
}

/// The evaluation under `options`, if it differs from training in nothing but having `rows` rows.
mlir::ModuleOp resizedEvaluation(const Validation& v, const Options& options, int64_t rows) {
  ProgramOp training = programOf(v.module);
  auto rowOf = [](InputOp op) { return dimsOf(op).drop_front(op.getExampleRank()); };
  try {
    const mlir::ModuleOp module = v.source->evaluation(options);
    ProgramOp program = programOf(module);
    checkSameParameters(training, program, rows);
    const bool fits =
        numElements(exampleDims(program)) == rows &&
        std::ranges::equal(llvm::to_vector(training.getOps<InputOp>()),
                           llvm::to_vector(program.getOps<InputOp>()), {}, rowOf, rowOf);
    return fits ? module : nullptr;
  } catch (const Failure&) {
    // The model's batch is fixed, or its other sizes are bound to it.
    return nullptr;
  }
}

/// The evaluation of one microbatch's rows, if that gives the results of `whole`; else `whole`.
mlir::ModuleOp ofOneMicrobatch(const Validation& v, const Options& options, mlir::ModuleOp whole) {
  ProgramOp training = programOf(v.module);
  const std::optional<Dimension> dim =
      microbatchDim(training, v.layout, planPadding(training, v.layout, v.padded));
  if (!dim || RowAnalysis(programOf(whole)).couplesRows()) return whole;
  const int64_t size = llvm::divideCeilSigned(dim->size, options.microbatches);
  const mlir::ModuleOp part =
      resizedEvaluation(v, options.with({"--set", say("{0}={1}", dim->name.getValue(), size)}),
                        numElements(exampleDims(training)) / dim->size * size);
  return part ? part : whole;
}

/// Moves the program and its kernels into `training`, where equal kernels become one.
void link(mlir::ModuleOp training, mlir::ModuleOp evaluation) {
  auto renamed = [](llvm::StringRef kernel) { return ("evaluate_" + kernel).str(); };
  evaluation.walk([&](loop::LaunchOp op) { op.setKernel(renamed(op.getKernel())); });
  for (mlir::Operation& op : llvm::make_early_inc_range(*evaluation.getBody())) {
    if (auto kernel = llvm::dyn_cast<loop::KernelOp>(op))
      kernel.setSymName(renamed(kernel.getSymName()));
    if (llvm::isa<loop::KernelOp, ProgramOp>(op)) op.moveBefore(training.getBody(), training.end());
  }
  mlir::PassManager pm(training->getName());
  pm.enableVerifier(false);
  pm.addPass(createShareKernels());
  if (failed(pm.run(training))) throw std::logic_error("the two programs' kernels do not merge");
}

}  // namespace

mlir::ModuleOp recordedEvaluation(const Validation& validation, const Options& options) {
  ProgramOp training = programOf(validation.module);
  const Dims examples = exampleDims(training);
  const std::string flag = options.originOf("eval-batch");
  if (examples.empty()) {
    if (!options.evalBatch) return nullptr;
    refuse(training.getLoc(), "no input has the dimension batch, so there is nothing to evaluate",
           "drop " + flag);
  }
  const int64_t batch = numElements(examples), outer = batch / examples.back().size;
  if (!options.evalBatch) {
    const mlir::ModuleOp whole = validation.source->evaluation(options);
    checkSameParameters(training, programOf(whole), batch);
    return options.microbatches == 1 ? whole : ofOneMicrobatch(validation, options, whole);
  }
  if (*options.evalBatch % outer != 0) {
    refuse(training.getLoc(),
           say("{0} is {1}, which is no multiple of outer_batch", flag, *options.evalBatch),
           say("it counts all the examples of a batch, so give a multiple of {0}", outer));
  }
  const llvm::StringRef name = examples.back().name;
  const mlir::ModuleOp module =
      validation.source->evaluation(withRows(options, examples, *options.evalBatch));
  if (numElements(exampleDims(programOf(module))) != *options.evalBatch) {
    refuse(training.getLoc(), say("{0} cannot change the model's batch", flag),
           say("declare it with m.dim(\"{0}\", {1})", name, examples.back().size));
  }
  checkSameParameters(training, programOf(module), batch);
  return module;
}

mlir::ModuleOp evaluationOfRows(const Validation& validation, const Options& options,
                                int64_t rows) {
  const Dims examples = exampleDims(programOf(validation.module));
  return resizedEvaluation(validation, withRows(options, examples, rows), rows);
}

std::optional<Summary> addEvaluation(mlir::ModuleOp training, const Validation& validation,
                                     const Options& options) {
  mlir::ModuleOp recorded = recordedEvaluation(validation, options);
  if (!recorded) return std::nullopt;
  const mlir::OwningOpRef<mlir::ModuleOp> module = recorded.clone();
  validation.applyTo(*module);
  ProgramOp program = programOf(*module);
  program.setMicrobatches(1);
  const Dims examples = exampleDims(program);
  abstractBatchSize(program, [&](int64_t multiple) -> ProgramOp {
    // More rows lengthen the outermost dimension.
    Arguments sizes;
    for (const auto [i, dim] : llvm::enumerate(examples)) {
      sizes.push_back(
          say("--set={0}={1}", dim.name.getValue(), dim.size * (i == 0 ? multiple : 1)));
    }
    const mlir::ModuleOp larger =
        resizedEvaluation(validation, options.with(sizes), multiple * numElements(examples));
    return larger ? programOf(larger) : nullptr;
  });
  shareArena(programOf(training), program);
  try {
    compile(*module, Phase::Differentiate, Phase::Schedule);
  } catch (Failure& failure) {
    failure.diagnostic.notes.emplace_back(
        "the training step compiles; this is in the evaluation, whose batch --eval-batch sets");
    throw;
  }
  Summary summary = summarize(program);
  link(training, *module);
  return summary;
}

}  // namespace meshc
