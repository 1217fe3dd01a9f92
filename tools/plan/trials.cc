#include "tools/plan/trials.h"

#include <atomic>

#include "ir/dialects.h"
#include "llvm/Support/Parallel.h"
#include "mlir/Bytecode/BytecodeWriter.h"
#include "mlir/Parser/Parser.h"
#include "passes/compile/compile.h"
#include "tools/check/reserve.h"
#include "tools/check/validation.h"

using namespace meshc::named;

namespace meshc {

/// A thread's own copy of the model.
struct Trials::Replica {
  mlir::MLIRContext context{programDialects(), mlir::MLIRContext::Threading::DISABLED};
  mlir::OwningOpRef<mlir::ModuleOp> model;
};

Trials::Trials(mlir::ModuleOp differentiated, const Options& options, const Hardware& hardware)
    : options(options), hardware(hardware) {
  std::string bytes;
  llvm::raw_string_ostream out(bytes);
  (void)mlir::writeBytecodeToFile(differentiated, out);
  while (replicas.size() < std::min(kAtOnce, llvm::parallel::getThreadCount())) {
    Replica& replica = *replicas.emplace_back(std::make_unique<Replica>());
    replica.model = mlir::parseSourceString<mlir::ModuleOp>(bytes, &replica.context);
  }
}

Trials::~Trials() = default;

int Trials::passes() const {
  return options.memoryLimit && options.target != hardware.target ? 2 : 1;
}

int64_t Trials::limit(int64_t devices) const {
  return options.memoryLimit.value_or(
      static_cast<int64_t>(std::min(hardware.perDevice(devices).memory, 0x1p62)));
}

std::vector<std::optional<Outcome>> Trials::run(llvm::ArrayRef<Candidate> candidates) {
  std::vector<std::optional<Outcome>> outcomes(candidates.size());
  std::atomic<size_t> next = 0;
  llvm::parallelForEach(replicas, [&](const std::unique_ptr<Replica>& replica) {
    for (size_t i = next++; i < candidates.size(); i = next++)
      outcomes[i] = run(candidates[i], *replica->model);
  });
  return outcomes;
}

std::optional<Outcome> Trials::run(const Candidate& candidate, mlir::ModuleOp model) const {
  Outcome outcome{.limit = std::max<int64_t>(limit(candidate.layout.deviceCount()), 1)};
  // The time is that of the hardware's program. A user's limit is on the program that they build.
  for (const std::string& target :
       llvm::ArrayRef({hardware.target, options.target}).take_front(passes()).vec()) {
    const mlir::OwningOpRef<mlir::ModuleOp> module = model.clone();
    Validation{.layout = candidate.layout, .padded = candidate.padded}.applyTo(*module);
    ProgramOp program = programOf(*module);
    FunctionOp main = program.getMainFunction();
    program.setTargetAttr(capabilitiesOf(target, program.getContext()));
    program.setInterleave(candidate.interleave);
    program.setZero(options.predicts() && candidate.zero < 3 ? 0 : candidate.zero);
    program.setRecompute(symbolizeRecompute(candidate.recompute));
    if (!options.predicts()) main.setMicrobatches(candidate.microbatches);
    // A candidate that does not compile is merely left out.
    if (compile(program, Phase::Validate, Phase::Schedule, Checks::Skipped)) return std::nullopt;
    if (target == hardware.target) outcome.times = simulate(main, hardware);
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
