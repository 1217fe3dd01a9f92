#include "tools/check/functions.h"

#include "ir/named/examples.h"
#include "passes/compile/link.h"
#include "passes/evaluate/batch_size.h"
#include "passes/evaluate/rows.h"
#include "passes/validate/strategy_faults.h"
#include "tools/base/diagnostics.h"

using namespace meshc::named;

namespace meshc {
namespace {

/// The inference under `options`, if it differs from the main function in nothing but having `rows`
/// rows.
FunctionOp resizedInference(const Validation& v, const Options& options, int64_t rows) {
  FunctionOp main = mainFunctionOf(v.module);
  auto rowOf = [](InputOp op) { return dimsOf(op).drop_front(op.getExampleRank()); };
  auto inputsOf = [](FunctionOp function) { return llvm::to_vector(function.getOps<InputOp>()); };
  try {
    FunctionOp resized = mainFunctionOf(v.source->recorded(options, inferenceFor(options)));
    const bool fits = !findForeignVariable(main.getProgram(), resized.getProgram()) &&
                      numElements(exampleDims(resized)) == rows &&
                      std::ranges::equal(inputsOf(main), inputsOf(resized), {}, rowOf, rowOf);
    return fits ? resized : nullptr;
  } catch (const Failure&) {
    // The model's batch is fixed, or its other sizes are bound to it.
    return nullptr;
  }
}

/// The evaluation of one microbatch's rows, if that gives the results of `whole`; else `whole`.
FunctionOp ofOneMicrobatch(const Validation& v, const Options& options, FunctionOp whole) {
  const FunctionOp step = mainFunctionOf(v.module);
  const std::optional<Dimension> dim =
      microbatchDim(step, v.layout, planPadding(step, v.layout, v.padded));
  if (!dim || RowAnalysis(whole).couplesRows()) return whole;
  const int64_t size = llvm::divideCeilSigned(dim->size, options.microbatches);
  const FunctionOp part =
      resizedInference(v, options.with({"--set", say("{0}={1}", dim->name.getValue(), size)}),
                       numElements(exampleDims(step)) / dim->size * size);
  return part ? part : whole;
}

/// A copy of its module, in which the constants that stand for its batch's size are formulas.
mlir::OwningOpRef<mlir::ModuleOp> withAnyBatchSize(FunctionOp recorded, const Validation& v,
                                                   const Options& options) {
  mlir::OwningOpRef<mlir::ModuleOp> module = recorded->getParentOfType<mlir::ModuleOp>().clone();
  const Dims examples = exampleDims(recorded);
  abstractBatchSize(mainFunctionOf(*module), [&](int64_t multiple) {
    // More rows lengthen the outermost dimension.
    Arguments sizes;
    for (const auto [i, dim] : llvm::enumerate(examples)) {
      sizes.push_back(
          say("--set={0}={1}", dim.name.getValue(), dim.size * (i == 0 ? multiple : 1)));
    }
    return resizedInference(v, options.with(sizes), multiple * numElements(examples));
  });
  return module;
}

}  // namespace

FunctionOp recordedInference(const Validation& validation, const Options& options) {
  FunctionOp main = mainFunctionOf(validation.module);
  const Dims examples = exampleDims(main);
  if (examples.empty() && !options.evalBatch) return nullptr;
  ModelSource& source = *validation.source;
  const ModelFunction function = inferenceFor(options);
  FunctionOp whole = mainFunctionOf(source.recorded(
      options.evalBatch ? source.withEvalBatch(options, function) : options, function));
  if (VariableOp other = findForeignVariable(main.getProgram(), whole.getProgram())) {
    throw Failure{
        at(other.getLoc(),
           {"evaluation",
            say("the parameter '{0}' is another in evaluation than in training",
                other.getStoredName()),
            {say("if it depends on the batch, give --eval-batch {0}", numElements(examples))}})};
  }
  return options.evalBatch || main.getMicrobatches() == 1
             ? whole
             : ofOneMicrobatch(validation, options, whole);
}

FunctionOp inferenceOfRows(const Validation& validation, const Options& options, int64_t rows) {
  const Dims examples = exampleDims(mainFunctionOf(validation.module));
  return resizedInference(validation, withRows(options, examples, rows), rows);
}

mlir::OwningOpRef<mlir::ModuleOp> compileProgram(const Validation& validation,
                                                 const Options& options, Phase last) {
  mlir::OwningOpRef<mlir::ModuleOp> module;
  if (options.generates()) {
    // The layout decides how a prompt is cut into rows.
    module = validation.source->main(options, Phase::Build).clone();
    validation.applyTo(*module);
    runPhases(*module, Phase::Decode, last);
    return module;
  }
  if (const FunctionOp inference = recordedInference(validation, options)) {
    module = withAnyBatchSize(inference, validation, options);
    runPhases(*module, Phase::Evaluate, std::min(last, Phase::Differentiate));
  }
  if (options.trains()) {
    mlir::OwningOpRef<mlir::ModuleOp> training =
        validation.source->main(options, std::min(last, Phase::Differentiate)).clone();
    if (module) link(programOf(*training), programOf(*module));
    module = std::move(training);
  }
  validation.applyTo(*module);
  runPhases(*module, Phase::Validate, last);
  return module;
}

}  // namespace meshc
