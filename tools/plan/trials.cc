#include "tools/plan/trials.h"

#include "ir/dialects.h"
#include "llvm/Support/Parallel.h"
#include "mlir/Bytecode/BytecodeWriter.h"
#include "mlir/Parser/Parser.h"
#include "passes/compile/compile.h"
#include "tools/check/reserve.h"
#include "tools/check/validation.h"

using namespace meshc::named;

namespace meshc {

Trials::Trials(mlir::ModuleOp differentiated, const Options& options, const Hardware& hardware)
    : options(options), hardware(hardware) {
  llvm::raw_string_ostream out(bytecode);
  (void)mlir::writeBytecodeToFile(differentiated, out);
}

int64_t Trials::limit(int64_t devices) const {
  return options.memoryLimit.value_or(
      static_cast<int64_t>(std::min(hardware.perDevice(devices).memory, 0x1p62)));
}

std::vector<std::optional<Outcome>> Trials::run(llvm::ArrayRef<Candidate> candidates) {
  std::vector<std::optional<Outcome>> outcomes(candidates.size());
  llvm::parallelFor(0, candidates.size(), [&](size_t i) { outcomes[i] = attempt(candidates[i]); });
  return outcomes;
}

std::optional<Outcome> Trials::attempt(const Candidate& candidate) const {
  // A context that is used again slows down, as it keeps every type and offset.
  mlir::MLIRContext context(programDialects(), mlir::MLIRContext::Threading::DISABLED);
  const mlir::ParserConfig unverified(&context, /*verifyAfterParse=*/false);
  Outcome outcome{.limit = std::max<int64_t>(limit(candidate.layout.deviceCount()), 1)};
  // The time is that of the hardware's program. A user's limit is on the program that they build.
  const size_t targets = options.memoryLimit && options.target != hardware.target ? 2 : 1;
  for (const std::string& target :
       llvm::ArrayRef({hardware.target, options.target}).take_front(targets).vec()) {
    const auto module = mlir::parseSourceString<mlir::ModuleOp>(bytecode, unverified);
    Validation{.layout = candidate.layout, .padded = candidate.padded}.applyTo(*module);
    ProgramOp program = programOf(*module);
    FunctionOp main = program.getMainFunction();
    program.setTargetAttr(capabilitiesOf(target, program.getContext()));
    program.setInterleave(candidate.interleave);
    program.setZero(!options.trains() && candidate.zero < 3 ? 0 : candidate.zero);
    program.setRecompute(symbolizeRecompute(candidate.recompute));
    if (options.trains()) main.setMicrobatches(candidate.microbatches);
    // A candidate that does not compile is merely left out.
    if (compile(program, Phase::Validate, Phase::Schedule, Checks::Skipped)) return std::nullopt;
    if (target == hardware.target) outcome.times = simulate(main, hardware);
    program.walk([&](mlir::Operation*) { ++outcome.ops; });
    const Summary summary = summarize(main);
    outcome.peak = summary.memory.arena;
    if (target == "cuda") outcome.peak += cudaReserve(summary, candidate.layout.mesh, hardware);
    int64_t sent = 0;
    for (const Summary::Collective& call : summary.collectives) sent += call.bytes * call.count;
    outcome.communicatesTooMuch = sent > options.communicationLimit.value_or(INT64_MAX);
  }
  return outcome;
}

}  // namespace meshc
