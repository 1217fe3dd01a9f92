// Plays each function through with every loop index at 0, and keeps the time of the last write to
// each byte. A value is intact while no byte of it has been written since it came to be.
//
// That one turn of a loop stands for all, by induction, given three things:
// - Whatever is carried ends each turn where the next turn takes it.
// - Whatever the loop reads from outside is intact after all its turns' writes.
// - Accesses that can meet in any two turns, one of them a write, move by the same strides and stay
//   within one stride. They then meet in no two different turns, and alike within each.

#include <map>

#include "ir/named/strides.h"
#include "passes/common/dependencies.h"
#include "passes/passes.h"
#include "passes/schedule/arena.h"
#include "passes/schedule/footprint.h"

using namespace mlir;
using namespace meshc::named;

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

/// A cache is written in place, and counts as intact, so its writers must have its own memory.
bool liesInCache(Value value) {
  value = rootOf(value);
  const auto part = dyn_cast<BlockArgument>(value);
  if (!part) return isa<ReadOp, ScratchOp>(value.getDefiningOp());
  Operation* loop = part.getOwner()->getParentOp();
  auto scan = dyn_cast<ScanOp>(loop);
  return (scan ? part.getArgNumber() >= scan.getNumCarried() : isa<spmd::TaskOp>(loop)) &&
         liesInCache(loop->getOperand(part.getArgNumber()));
}

class ArenaVerifier {
 public:
  ArenaVerifier(FunctionOp function, const SymbolTable& symbols)
      : function(function), symbols(symbols) {}

  LogicalResult run() {
    // What the call finds, each with the time at which it was put there.
    llvm::MapVector<Operation*, std::pair<Footprint, int64_t>> found;
    auto find = [&](Operation* op, const Footprint& bytes) {
      log.add(bytes, op);
      found[op] = {bytes, log.now};
    };
    for (Operation& op : *function.getProgram().getBody()) {
      if (auto variable = dyn_cast<VariableOp>(op)) find(variable, Footprint::of(variable));
      auto earlier = dyn_cast<FunctionOp>(op);
      if (!earlier || function->isBeforeInBlock(earlier)) continue;
      for (InputOp input : earlier.getOps<InputOp>()) find(input, Footprint::of(input.getResult()));
    }
    auto checkFound = [&] {
      for (const auto& [op, place] : found) {
        const auto [time, writer] = log.lastIn(place.first);
        if (time > place.second) fail(op, "must outlive the call, but is overwritten", writer);
        accesses.push_back({place.first, op, /*writes=*/false});
      }
    };
    checkFound();
    for (Operation& op : *function.getBody()) {
      if (isa<InputOp, ReadOp>(op)) born[op.getResult(0)] = log.now;
      if (auto read = dyn_cast<ReadOp>(op))
        expectAt(read, Footprint::of(read.lookUpVariable(symbols)), read);
    }
    play(*function.getBody());
    DenseSet<Operation*> assigned;
    for (AssignOp assign : function.getOps<AssignOp>()) {
      expectAt(assign.getValue(), Footprint::of(assign.getVariable()), assign);
      read(assign.getValue(), assign);
      assigned.insert(assign.getVariable().getDefiningOp<ReadOp>().lookUpVariable(symbols));
    }
    for (OutputOp output : function.getOps<OutputOp>()) read(output.getValue(), output);
    found.remove_if([&](const auto& entry) { return assigned.contains(entry.first); });
    checkFound();
    const int64_t size = function.getArenaBytesAttr().getInt();
    for (const auto& [bytes, op, writes] : accesses) {
      if (!bytes.strides.empty()) fail(op, "uses the index of a loop that it is not in");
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
      } else if (auto wait = dyn_cast<spmd::WaitOp>(op)) {
        play(wait);
      } else if (isView(&op)) {
        checkView(op.getResult(0));
      } else if (op.getNumResults() != 0 &&
                 !isa<InputOp, ReadOp, ScalarOp, spmd::CoordinateOp>(op)) {
        playCall(&op);
      }
    }
  }

  void checkView(Value view) {
    const Value root = rootOf(view);
    Footprint expected = Footprint::of(root);
    expected.begin += startInRoot(view) * typeOf(view).getElementBytes();
    if (Footprint::of(view) != expected.part(nullptr, typeOf(view).getBytes())) {
      fail(view.getDefiningOp(), "does not lie in its operand");
    }
  }

  /// A call reads its operands for as long as it writes its results.
  void playCall(Operation* op) {
    for (const Value operand : op->getOperands()) read(operand, op);
    if (auto write = dyn_cast<CacheWriteOp>(op); write && !liesInCache(write.getCache()))
      fail(op, "writes to a copy of its cache");
    auto start = dyn_cast<spmd::StartOp>(op);
    for (const OpResult result : op->getResults()) {
      if (!hasBuffer(result)) continue;
      if (start && start.getBucket())
        expectAt(op->getOperand(result.getResultNumber()), Footprint::of(result), op);
      write(result, op);
    }
    for (const Value result : op->getResults()) checkIntact(result, op);
    checkOperandsIntact(op);
  }

  void checkOperandsIntact(Operation* op) {
    std::multimap<int64_t, OpResult> resultsByOffset;
    for (const OpResult result : op->getResults()) {
      if (hasBuffer(result)) resultsByOffset.emplace(Footprint::of(result).begin, result);
    }
    for (OpOperand& operand : op->getOpOperands()) {
      const auto found = resultsByOffset.find(Footprint::of(operand.get()).begin);
      if (found == resultsByOffset.end() || !mayReplace(operand, found->second))
        checkIntact(operand.get(), op);
    }
  }

  /// An exchange goes on reading its tensors, and writing its buffers, until its wait.
  void play(spmd::WaitOp wait) {
    // One layer's wait leaves that to the wait for the whole stack.
    for (const Value token : wait.getTokens()) {
      auto start = token.getDefiningOp<spmd::StartOp>();
      if (start && !wait.getStartByLayer()) checkOperandsIntact(start);
    }
    for (const auto [buffer, contents] : llvm::zip(wait.getBuffers(), wait.getResults())) {
      read(buffer, wait);
      expectAt(buffer, Footprint::of(contents), wait);
      born[contents] = log.now;
    }
  }

  bool mayReplace(OpOperand& operand, OpResult result) {
    Operation* op = result.getOwner();
    if (!liesAt(operand.get(), Footprint::of(result))) return false;
    if (auto launch = dyn_cast<loop::LaunchOp>(op)) {
      return symbols.lookup<loop::KernelOp>(launch.getKernelAttr().getAttr())
          .canOverwrite(operand.getOperandNumber(), result.getResultNumber());
    }
    if (auto call = dyn_cast<LibraryCall>(op))
      return &operand == call.getAccumulator() && result.getResultNumber() == 0;
    auto start = dyn_cast<spmd::StartOp>(op);
    return start && (start.getBucket() || start.getKind() == spmd::CollectiveKind::all_reduce) &&
           operand.getOperandNumber() == result.getResultNumber();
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
        expectPartOf(argument, scan.getOperand(i), indexOf(scan), scan);
        if (movingCarries.contains(rootOf(scan.getOperand(i)))) movingCarries.insert(argument);
      }
    }
    play(*scan.getBody());
    for (OpOperand& yielded : yield->getOpOperands()) {
      const Value result = scan.getResult(yielded.getOperandNumber());
      if (yielded.getOperandNumber() >= carried && !typeOf(result).isToken()) {
        expectPartOf(yielded.get(), result, indexOf(scan), yield);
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
    const int64_t slot = place.strides.lookup(indexOf(scan));
    next.begin += slot;
    next.end += slot;
    expectAt(scan.getInits()[i], place.at(indexOf(scan), 0), scan);
    expectAt(scan.getYield()->getOperand(i), next, scan.getYield());
    expectAt(scan.getResult(i), place.at(indexOf(scan), scan.getDimension().size), scan);
    if (slot == 0) return;
    if (scan.getReverse()) fail(scan, "moves a carried value against its direction");
    // Each later layer reads what the one before wrote, which has its own accesses.
    movingCarries.insert(argument);
    accesses.push_back({place.at(indexOf(scan), 0), scan, /*writes=*/false});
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
        expectPartOf(part, outer(task.getOperand(i)), indexOf(task, task.getIndex(i)), task);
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
      checkTurnsApart(loop, rest.take_front(count), positions);
      rest = rest.drop_front(count);
    }
    for (MemoryAccess& access : own) {
      access.bytes = widened(access);
      if (access.writes) log.add(access.bytes, access.op);
    }
  }

  /// `meeting` are the accesses to one stretch of memory, from its start.
  void checkTurnsApart(Operation* loop, ArrayRef<MemoryAccess> meeting, const PerIndex& positions) {
    const auto* writer = llvm::find_if(meeting, [](auto& access) { return access.writes; });
    if (writer == meeting.end()) return;
    for (const MemoryAccess& access : meeting) {
      for (const AffineExpr index : llvm::make_first_range(positions)) {
        const int64_t stride = access.bytes.strides.lookup(index);
        if (stride != writer->bytes.strides.lookup(index) ||
            (stride != 0 && access.bytes.end > meeting[0].bytes.begin + stride)) {
          fail(access.op, "meets another turn of its loop in memory", writer->op);
        }
      }
      // It fills one half of its room all the while that the layer reads the other.
      auto start = dyn_cast<spmd::StartOp>(access.op);
      if (start && start.getAhead() && start->getParentOp() == loop && access.writes &&
          (!access.bytes.strides.contains(indexOf(cast<ScanOp>(loop)) % 2) ||
           llvm::count_if(meeting, [](auto& other) { return other.writes; }) > 1)) {
        fail(access.op, "lacks room of its own for two layers");
      }
    }
  }

  void write(Value value, Operation* op) {
    const Footprint bytes = Footprint::of(value);
    if (llvm::any_of(bytes.strides, [](const auto& entry) { return entry.second < 0; })) {
      fail(op, "has a negative stride");
    }
    log.add(bytes, op);
    born[value] = log.now;
    accesses.push_back({bytes, op, /*writes=*/true});
  }

  /// To read a view is to read all that it is a view of.
  void read(Value value, Operation* op) {
    if (!hasBuffer(value)) return;
    value = rootOf(value);
    checkIntact(value, op);

    if (!movingCarries.contains(value)) {
      accesses.push_back({Footprint::of(value), op, /*writes=*/false});
    }
  }

  void checkIntact(Value value, Operation* op) {
    if (!hasBuffer(value)) return;
    value = rootOf(value);
    const auto [time, writer] = log.lastIn(Footprint::of(value));
    if (time > born.lookup(value)) fail(op, "needs a value that has been overwritten", writer);
  }

  static bool liesAt(Value value, const Footprint& place) {
    return hasBuffer(value) && isDense(value) && Footprint::of(value) == place;
  }

  void expectAt(Value value, const Footprint& place, Operation* op) {
    if (!liesAt(value, place)) fail(op, "looks for a value where it was not written");
  }

  void expectPartOf(Value part, Value whole, AffineExpr index, Operation* op) {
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

  FunctionOp function;
  const SymbolTable& symbols;
  WriteLog log;
  /// When each value that is no view came to be.
  DenseMap<Value, int64_t> born;
  std::vector<MemoryAccess> accesses;
  DenseSet<Value> movingCarries;
  bool hasFailed = false;
};

struct VerifyArenaPass : impl::VerifyArenaBase<VerifyArenaPass> {
  void runOnOperation() override {
    const SymbolTable symbols(getOperation());
    for (const FunctionOp function : getOperation().getOps<FunctionOp>()) {
      if (failed(ArenaVerifier(function, symbols).run())) signalPassFailure();
    }
    markAllAnalysesPreserved();
  }
};

}  // namespace
}  // namespace meshc
