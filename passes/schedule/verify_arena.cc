// Plays the program through with every loop index at 0, and keeps the time of the last write to
// each byte. A value is intact while no byte of it has been written since it came to be.
//
// That one turn of a loop stands for all, by induction, given three things:
// - Whatever is carried ends each turn where the next turn takes it.
// - Whatever the loop reads from outside is intact after all its turns' writes.
// - Accesses that can meet in any two turns, one of them a write, move by the same strides and stay
//   within one stride. They then meet in no two different turns, and alike within each.

#include <map>

#include "passes/common/dependencies.h"
#include "passes/common/strides.h"
#include "passes/passes.h"
#include "passes/schedule/arena.h"
#include "passes/schedule/footprint.h"

using namespace mlir;
using namespace meshc::named;
using meshc::spmd::Index;

namespace meshc {

#define GEN_PASS_DEF_VERIFYARENA
#include "passes/passes.h.inc"

namespace {

/// The last write to each byte.
class WriteLog {
 public:
  struct Write {
    int64_t time = 0;
    Operation* op = nullptr;
  };

  void add(const Footprint& bytes, Operation* op) {
    const Write after = std::prev(starts.upper_bound(bytes.end))->second;
    starts.erase(starts.lower_bound(bytes.begin), starts.upper_bound(bytes.end));
    starts[bytes.end] = after;
    starts[bytes.begin] = {++now, op};
  }

  Write lastIn(const Footprint& bytes) const {
    Write last;
    for (auto run = std::prev(starts.upper_bound(bytes.begin));
         run != starts.end() && run->first < bytes.end; ++run) {
      if (run->second.time > last.time) last = run->second;
    }
    return last;
  }

  int64_t now = 0;

 private:
  /// Each run of bytes ends where the next one starts.
  std::map<int64_t, Write> starts{{INT64_MIN, {}}};
};

struct MemoryAccess {
  Footprint bytes;
  Operation* op;
  bool writes;
};

/// The runtime keeps these in front of the first buffer.
bool isRuntimeScalar(Value value) {
  return isa_and_present<ScalarOp, spmd::CoordinateOp>(rootOf(value).getDefiningOp());
}

/// The operand that the generated code updates where it lies, to give `result`.
Value updatedInPlace(OpResult result) {
  Operation* op = result.getOwner();
  if (auto scatter = dyn_cast<ScatterOp>(op)) return scatter.getBase();
  return isa<spmd::StartBucketOp, spmd::WaitOp>(op) ? op->getOperand(result.getResultNumber())
                                                    : Value();
}

class ArenaVerifier {
 public:
  explicit ArenaVerifier(ProgramOp program) : program(program), kernels(program->getParentOp()) {}

  LogicalResult run() {
    SmallVector<Value> permanent;
    for (Operation& op : *program.getBody()) {
      if (isa<InputOp, VariableOp>(op)) write(permanent.emplace_back(op.getResult(0)), &op);
    }
    const int64_t start = log.now;
    for (const Value value : permanent) read(value, program);
    play(*program.getBody());

    // The runtime reads these after the step, and the next step reads the variables and inputs.
    DenseSet<Value> assigned;
    for (AssignOp assign : program.getOps<AssignOp>()) {
      expectAt(assign.getValue(), Footprint::of(assign.getVariable()), assign);
      read(assign.getValue(), assign);
      assigned.insert(assign.getVariable());
    }
    for (OutputOp output : program.getOps<OutputOp>()) read(output.getValue(), output);
    for (const Value value : permanent) {
      if (!assigned.contains(value)) read(value, program);
    }
    for (const auto& [offset, bytes] : sharedVariables(program)) {
      const auto [time, op] = log.lastIn({offset, offset + bytes});
      if (time > start || isa_and_present<InputOp>(op)) {
        fail(op, "overwrites a variable of the training step");
      }
    }
    for (const Value value : inFlight) fail(value.getDefiningOp(), "is never waited for");

    const int64_t size = plannedBytes(program);
    for (const auto& [bytes, op, writes] : accesses) {
      if (bytes.strides != PerIndex{}) fail(op, "uses the index of a loop that it is not in");
      if (bytes.begin < kArenaAlignment || bytes.end > size) fail(op, "reaches out of the arena");
    }
    return failure(hasFailed);
  }

 private:
  void play(Block& block) {
    for (Operation& op : block) {
      if (auto scan = dyn_cast<ScanOp>(op)) {
        play(scan);
      } else if (auto pipeline = dyn_cast<spmd::PipelineOp>(op)) {
        play(pipeline);
      } else if (isView(&op)) {
        checkView(&op);
      } else if (op.getNumResults() != 0 &&
                 !isa<InputOp, VariableOp, ScalarOp, spmd::CoordinateOp>(op)) {
        playCall(&op);
      }
    }
  }

  void checkView(Operation* view) {
    const Value x = view->getOperand(0), result = view->getResult(0);
    Footprint expected = Footprint::of(x);
    if (auto slice = dyn_cast<SliceOp>(view)) {
      expected.begin += slice.getStartAttr().getInt() * stridesOf(x).lookup(slice.getDimAttr()) *
                        typeOf(x).getElementBytes();
    }
    if (Footprint::of(result) != expected.part(Index::none, typeOf(result).getBytes())) {
      fail(view, "does not lie in its operand");
    }
  }

  /// A call reads its operands for as long as it writes its results.
  void playCall(Operation* op) {
    if (isa<spmd::WaitOp>(op)) {
      for (const Value tensor : op->getOperands()) inFlight.erase(tensor);
    }
    for (const Value operand : op->getOperands()) read(operand, op);
    std::multimap<int64_t, OpResult> resultsByOffset;
    for (const OpResult result : op->getResults()) {
      if (const Value old = updatedInPlace(result)) expectAt(old, Footprint::of(result), op);
      write(result, op);
      resultsByOffset.emplace(Footprint::of(result).begin, result);
    }
    for (const Value result : op->getResults()) checkIntact(result, op);
    for (OpOperand& operand : op->getOpOperands()) {
      const auto found = resultsByOffset.find(Footprint::of(operand.get()).begin);
      if (found == resultsByOffset.end() || !mayReplace(operand, found->second)) {
        checkIntact(operand.get(), op);
      }
    }
    if (isa<spmd::StartBucketOp>(op)) inFlight.insert_range(op->getResults());
  }

  bool mayReplace(OpOperand& operand, OpResult result) {
    Operation* op = result.getOwner();
    if (!liesAt(operand.get(), Footprint::of(result))) return false;
    if (auto launch = dyn_cast<loop::LaunchOp>(op)) {
      return kernels.lookup<loop::KernelOp>(launch.getKernelAttr().getAttr())
          .canOverwrite(operand.getOperandNumber(), result.getResultNumber());
    }
    if (auto product = dyn_cast<EinsumOp>(op)) {
      return addendOf(product) && &operand == &product.getBiasMutable()[0];
    }
    if (auto scatter = dyn_cast<ScatterOp>(op)) return &operand == &scatter.getBaseMutable()[0];
    return isa<spmd::AllReduceOp, spmd::StartBucketOp, spmd::WaitOp>(op);
  }

  void play(ScanOp scan) {
    const unsigned carried = scan.getNumCarried();
    Operation* yield = scan.getYield();
    for (const Value operand : scan.getOperands()) read(operand, scan);
    const size_t firstAccess = accesses.size();
    for (const BlockArgument argument : scan.getBody()->getArguments()) {
      const unsigned i = argument.getArgNumber();
      born[argument] = log.now;
      if (i < carried) {
        checkCarried(scan, i);
      } else {
        expectPartOf(argument, scan.getOperand(i), Index::layer, scan);
      }
    }
    play(*scan.getBody());
    for (OpOperand& yielded : yield->getOpOperands()) {
      const Value result = scan.getResult(yielded.getOperandNumber());
      if (yielded.getOperandNumber() >= carried) {
        if (inFlight.erase(yielded.get())) inFlight.insert(result);
        expectPartOf(yielded.get(), result, Index::layer, yield);
      }
      read(yielded.get(), yield);
    }
    closeLoop(scan, firstAccess);
    for (const Value capture : capturesOf(scan)) checkIntact(capture, scan);
    for (const Value result : scan.getResults()) born[result] = log.now;
  }

  /// A carried value stays in one place, or moves on by a slot with each layer.
  void checkCarried(ScanOp scan, unsigned i) {
    const Value argument = scan.getCarried()[i];
    Footprint place = Footprint::of(argument), next = place;
    const int64_t slot = place.stride(Index::layer);
    next.begin += slot;
    next.end += slot;
    expectAt(scan.getInits()[i], place.at(Index::layer, 0), scan);
    expectAt(scan.getYield()->getOperand(i), next, scan.getYield());
    expectAt(scan.getResult(i), place.at(Index::layer, scan.getDimension().size), scan);
    if (slot == 0) return;
    if (scan.getReverse()) fail(scan, "moves a carried value against its direction");
    // Each later layer reads what the one before wrote, which has its own accesses.
    movingCarries.insert(argument);
    accesses.push_back({place.at(Index::layer, 0), scan, /*writes=*/false});
  }

  /// Tasks run in any order, so each must leave alone all but the parts that it finishes with.
  void play(spmd::PipelineOp pipeline) {
    for (const Value init : pipeline.getInits()) read(init, pipeline);
    for (const auto [init, result] : llvm::zip(pipeline.getInits(), pipeline.getResults())) {
      expectAt(init, Footprint::of(result), pipeline);
    }
    for (const Value result : pipeline.getResults()) write(result, pipeline);
    auto outer = [&](Value tensor) -> Value {
      const auto own = dyn_cast<BlockArgument>(tensor);
      return own ? pipeline.getResult(own.getArgNumber()) : tensor;
    };
    for (spmd::TaskOp task : pipeline.getOps<spmd::TaskOp>()) {
      for (const Value tensor : task.getTensors()) read(outer(tensor), task);
      const size_t firstAccess = accesses.size();
      const auto parts = task.getBody()->getArguments();
      for (const auto [i, part] : llvm::enumerate(parts)) {
        expectPartOf(part, outer(task.getOperand(i)), task.getIndex(i), task);
        born[part] = log.now;
      }
      play(*task.getBody());
      const ValueRange written = task.getFinish()->getOperands();
      for (const auto [i, part] : llvm::enumerate(parts)) {
        const Value contents = i < written.size() ? written[i] : part;
        expectAt(contents, Footprint::of(part), task.getFinish());
        read(contents, task.getFinish());
      }
      closeLoop(task, firstAccess);
      for (const Value tensor : task.getTensors().take_front(written.size())) {
        born[outer(tensor)] = log.now;
      }
    }
    for (const Value result : pipeline.getResults()) checkIntact(result, pipeline);
    for (const Value capture : capturesOf(pipeline)) checkIntact(capture, pipeline);
  }

  /// Checks the accesses from `first` on against each other, and widens them to all turns of
  /// `loop`.
  void closeLoop(Operation* loop, size_t first) {
    const PerIndex positions = positionsOf(loop);
    const MutableArrayRef<MemoryAccess> own = MutableArrayRef(accesses).drop_front(first);
    auto widened = [&](const MemoryAccess& access) { return access.bytes.across(positions); };
    llvm::stable_sort(own, [&](const MemoryAccess& a, const MemoryAccess& b) {
      return a.bytes.begin < b.bytes.begin;
    });
    for (ArrayRef<MemoryAccess> rest = own; !rest.empty();) {
      size_t count = 1;
      for (int64_t end = widened(rest[0]).end; count < rest.size() && rest[count].bytes.begin < end;
           ++count) {
        end = std::max(end, widened(rest[count]).end);
      }
      checkTurnsApart(rest.take_front(count), positions);
      rest = rest.drop_front(count);
    }
    for (MemoryAccess& access : own) {
      access.bytes = widened(access);
      if (access.writes) log.add(access.bytes, access.op);
    }
  }

  /// `meeting` are the accesses to one stretch of memory, from its start.
  void checkTurnsApart(ArrayRef<MemoryAccess> meeting, const PerIndex& positions) {
    const auto* writer = llvm::find_if(meeting, [](auto& access) { return access.writes; });
    if (writer == meeting.end()) return;
    for (const MemoryAccess& access : meeting) {
      for (const auto [count, stride, common] :
           llvm::zip(positions, access.bytes.strides, writer->bytes.strides)) {
        if (count == 0) continue;
        if (stride != common ||
            (stride != 0 && access.bytes.end > meeting[0].bytes.begin + stride)) {
          fail(access.op, "meets another turn of its loop in memory", writer->op);
        }
      }
      // It fills one half of its room all the while that the layer reads the other.
      constexpr auto kParity = static_cast<size_t>(Index::parity);
      if (positions[kParity] != 0 && access.writes && isa<spmd::GatherAheadOp>(access.op) &&
          (access.bytes.strides[kParity] == 0 ||
           llvm::count_if(meeting, [](auto& other) { return other.writes; }) > 1)) {
        fail(access.op, "lacks room of its own for two layers");
      }
    }
  }

  void write(Value value, Operation* op) {
    const Footprint bytes = Footprint::of(value);
    if (llvm::any_of(bytes.strides, [](int64_t stride) { return stride < 0; })) {
      fail(op, "has a negative stride");
    }
    log.add(bytes, op);
    born[value] = log.now;
    accesses.push_back({bytes, op, /*writes=*/true});
  }

  /// To read a view is to read all that it is a view of.
  void read(Value value, Operation* op) {
    if (isRuntimeScalar(value)) return;
    value = rootOf(value);
    checkIntact(value, op);
    if (inFlight.contains(value)) fail(op, "reads a sum that is still in flight");
    if (!movingCarries.contains(value)) {
      accesses.push_back({Footprint::of(value), op, /*writes=*/false});
    }
  }

  void checkIntact(Value value, Operation* op) {
    if (isRuntimeScalar(value)) return;
    value = rootOf(value);
    const auto [time, writer] = log.lastIn(Footprint::of(value));
    if (time > born.lookup(value)) fail(op, "needs a value that has been overwritten", writer);
  }

  static bool liesAt(Value value, const Footprint& place) {
    return !isRuntimeScalar(value) && isDense(value) && Footprint::of(value) == place;
  }

  void expectAt(Value value, const Footprint& place, Operation* op) {
    if (!liesAt(value, place)) fail(op, "looks for a value where it was not written");
  }

  void expectPartOf(Value part, Value whole, Index index, Operation* op) {
    if (!liesAt(whole, Footprint::of(whole))) fail(op, "takes parts of what is not a dense buffer");
    expectAt(part, Footprint::of(whole).part(index, typeOf(part).getBytes()), op);
  }

  /// Later faults mostly follow from the first, so only that is reported.
  void fail(Operation* op, StringRef what, Operation* writer = nullptr) {
    if (std::exchange(hasFailed, true)) return;
    InFlightDiagnostic error = emitError(op->getLoc());
    error << "meshc has planned its memory wrongly: '" << op->getName() << "' " << what;
    if (writer != nullptr) {
      error.attachNote(writer->getLoc()) << "'" << writer->getName() << "' writes there";
    }
  }

  ProgramOp program;
  SymbolTable kernels;
  WriteLog log;
  /// When each value that is no view came to be.
  DenseMap<Value, int64_t> born;
  std::vector<MemoryAccess> accesses;
  DenseSet<Value> inFlight, movingCarries;
  bool hasFailed = false;
};

struct VerifyArenaPass : impl::VerifyArenaBase<VerifyArenaPass> {
  void runOnOperation() override {
    if (failed(ArenaVerifier(getOperation()).run())) signalPassFailure();
    markAllAnalysesPreserved();
  }
};

}  // namespace
}  // namespace meshc
