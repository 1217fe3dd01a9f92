#include "ir/spmd/device_builder.h"
#include "ir/spmd/pipeline.h"
#include "passes/common/dead_values.h"
#include "passes/common/dependencies.h"
#include "passes/common/loop_results.h"
#include "passes/common/microbatches.h"
#include "passes/common/sums.h"
#include "passes/common/variance.h"
#include "passes/communicate/segments.h"
#include "passes/communicate/task_builder.h"
#include "passes/passes.h"

using namespace mlir;
using namespace meshc::named;
using meshc::spmd::Index;

namespace meshc {

#define GEN_PASS_DEF_FORMPIPELINE
#include "passes/passes.h.inc"

namespace {

/// Builds, at the end of the program, the loop that takes the place of some accumulations.
class LoopBuilder {
 public:
  LoopBuilder(FunctionOp function, ArrayRef<Operation*> loopOps, Value microbatch,
              const Variance& variance)
      : function(function),
        layout(layoutOf(function)),
        loopOps(loopOps),
        microbatch(microbatch),
        variance(variance),
        segments(loopOps, layout),
        b(layout, function.getLoc()) {
    b.setInsertionPointToEnd(function.getBody());
    shape = segments.shape;
    if (shape.stacks > 0) stageAxes = pipelineAxes(function, layout);
    shape.stages = static_cast<int32_t>(layout.ways(stageAxes));
    shape.microbatches = static_cast<int32_t>(function.getMicrobatches());
    shape.chunks = static_cast<int32_t>(function.getProgram().getInterleave());
    if (shape.stacks > 0) timetable = spmd::planTimetable(shape);
  }

  void build(ArrayRef<spmd::AllReduceOp> sums) {
    for (const spmd::AllReduceOp sum : sums) addAccumulator(sum);
    microbatchNumbers = b.iota({b.getStringAttr("microbatch"), shape.microbatches});
    for (int32_t segment = 0; segment < shape.segments(); ++segment) addScratch(segment);
    for (int32_t segment = 0; segment < shape.segments(); ++segment) buildTask(segment);

    b.setLoc(function.getLoc());
    const auto inits = llvm::map_to_vector(accumulators, [](auto& entry) { return entry.init; });
    auto pipeline = spmd::PipelineOp::create(b, body->getArgumentTypes(), inits, shape.microbatches,
                                             stageAxes, spmd::timetableAttr(b, timetable));
    pipeline.getRegion().push_back(body.release());
    for (auto [accumulator, result] : llvm::zip(accumulators, pipeline.getResults())) {
      finishSum(accumulator, result);
    }
  }

 private:
  struct Accumulator {
    spmd::AllReduceOp sum;
    Value init, tensor;
    /// Each with its segment.
    SmallVector<std::pair<Value, int32_t>> terms;

    /// Whether it holds this stage's layers, rather than something that all stages add to.
    bool isStaged() const { return terms.front().second % 2 == 1; }
  };

  NamedType chunked(Value stack) {
    Dims dims(dimsOf(stack));
    dims[0].size /= shape.chunks;
    const Dimension chunk{freshName(b.getContext(), dims, "chunk"), shape.chunks};
    return typeOf(stack).withDims(join(chunk, dims));
  }

  /// The terms of a sum may come from different stages, as those of a tied embedding do.
  void addAccumulator(spmd::AllReduceOp sum) {
    Accumulator& accumulator = accumulators.emplace_back(Accumulator{sum});
    SmallVector<Value> terms{sum.getX()};
    auto add = sum.getX().getDefiningOp<AddOp>();
    if (add && add->hasOneUse() && sum.getReduction() == Reduction::sum) terms = termsOfSum(add);
    for (const Value term : terms) accumulator.terms.emplace_back(term, segments.require(term));
    const NamedType type = accumulator.isStaged() ? chunked(sum) : sum.getType();
    b.setLoc(sum.getLoc());
    const Type element = type.getElementType();
    accumulator.init =
        broadcast(b.constant(identityOf(sum.getReduction(), element), element), type.getDims());
    accumulator.tensor = body->addArgument(type, sum.getLoc());
  }

  /// The values that pass through an odd segment, as they come in or as they go out.
  SmallVector<Value> travelling(int32_t segment, bool out) {
    SmallVector<Value> values;
    if (ScanOp scan = segments[segment].scan) {
      const ValueRange carried = scan.getResults().take_front(scan.getNumCarried());
      llvm::append_range(values, out ? carried : ValueRange(scan.getInits()));
    }
    llvm::append_range(values, segments[segment].passed);
    return values;
  }

  /// The axes along which a value that travels is the same, in whichever chunk it is.
  Axes alikeAxes(Value value, ScanOp scan) const {
    const auto result = dyn_cast<OpResult>(value);
    if (result && result.getOwner() == scan) value = scan.getCarried()[result.getResultNumber()];
    Axes axes;
    for (const int64_t axis : llvm::seq<int64_t>(std::ssize(layout.mesh))) {
      if (!llvm::is_contained(stageAxes, axis) && !variance.varies(value, axis))
        axes.push_back(axis);
    }
    return axes;
  }

  void addScratch(int32_t segment) {
    ScanOp scan = segments[segment].scan;
    for (const Value value : segments[segment].kept) {
      Dims dims(dimsOf(value));
      if (scan && value.getDefiningOp() == scan && has(dims, scan.getDimAttr())) {
        dims[0].size /= shape.chunks;
      }
      kept[segment].push_back(addSlots(*body, typeOf(value).withDims(dims),
                                       timetable.keptSlots[segment], sourceLocationOf(value)));
    }
    for (const Value value : travelling(segment, true)) {
      buffers[segment].emplace_back(*body, value, timetable.bufferSlots[segment],
                                    alikeAxes(value, scan), layout);
    }
  }

  void buildTask(int32_t segment) {
    TaskBuilder task(segments[segment].scan ? segments[segment].scan.getLoc() : function.getLoc());
    receive(task, segment);
    for (Operation* op : loopOps) {
      if (!segments[segment].ops.contains(op)) continue;
      if (op == microbatch.getDefiningOp()) {
        task.own.map(microbatch, task.partOf(microbatchNumbers, Index::microbatch));
      } else if (op == segments[segment].scan) {
        cloneChunk(task, segment);
      } else {
        task.b.clone(*op, task.own);
      }
    }
    for (const auto [value, tensor] : llvm::zip(segments[segment].kept, kept[segment])) {
      task.write(tensor, Index::kept, task.own.lookup(value));
    }
    if (segment % 2 == 0 && segment + 1 < shape.segments()) {
      for (const auto [value, buffer] :
           llvm::zip(travelling(segment + 1, false), buffers[segment + 1])) {
        buffer.write(task, Index::next_buffer, task.own.lookupOrDefault(value));
      }
    }
    for (const Accumulator& accumulator : accumulators) {
      for (const auto& [term, home] : accumulator.terms) {
        if (home == segment) accumulate(task, accumulator, term);
      }
    }
    OpBuilder outside(b.getContext());
    outside.setInsertionPointToEnd(body.get());
    task.create(outside, segment, segment > shape.turningSegment());
  }

  void receive(TaskBuilder& task, int32_t segment) {
    if (const int32_t carrier = spmd::carrierOf(segment); carrier > 0) {
      for (const auto [value, buffer] : llvm::zip(travelling(carrier, true), buffers[carrier])) {
        task.own.map(value, buffer.read(task));
      }
    }
    if (segment <= shape.turningSegment()) return;
    const int32_t mirror = shape.mirrorOf(segment);
    for (const auto [value, tensor] : llvm::zip(segments[mirror].kept, kept[mirror])) {
      task.own.map(value, task.partOf(tensor, Index::kept));
    }
  }

  /// The scan over one chunk of layers, from the values that it receives to those that it sends.
  void cloneChunk(TaskBuilder& task, int32_t segment) {
    ScanOp scan = segments[segment].scan;
    // Until the scan is cloned, its results stand for the values received.
    const auto received =
        llvm::map_to_vector(scan.getResults().take_front(scan.getNumCarried()),
                            [&](Value result) { return task.own.lookup(result); });
    auto chunk = cast<ScanOp>(task.b.clone(*scan, task.own));
    chunk.setSize(scan.getSize() / shape.chunks);
    for (OpOperand& operand : chunk->getOpOperands()) {
      const unsigned i = operand.getOperandNumber();
      if (i < scan.getNumCarried()) {
        operand.set(received[i]);
        buffers[segment][i].write(task, Index::buffer, chunk.getResult(i));
      } else if (!task.own.contains(scan.getOperand(i))) {
        const Value chunks = reshape(b(operand.get()), chunked(operand.get()).getDims());
        operand.set(task.partOf(chunks, Index::chunk));
      }
    }
    for (Value stack : chunk.getResults().drop_front(scan.getNumCarried())) {
      stack.setType(typeOf(stack).withDims(chunked(stack).getDims().drop_front()));
    }
  }

  /// A term is added as soon as it exists, and a layer's within its scan, so that none is stored.
  static void accumulate(TaskBuilder& task, const Accumulator& accumulator, Value original) {
    const Index index = accumulator.isStaged() ? Index::chunk : Index::none;
    const Reduction reduction = spmd::AllReduceOp(accumulator.sum).getReduction();
    Value total = task.partOf(accumulator.tensor, index), term = task.own.lookupOrDefault(original);
    named::Builder b = task.b;
    b.setLoc(original.getLoc());
    OpOperand* slice = stackedInto(term);
    if (slice != nullptr && term != original && original.hasOneUse() && isa<BlockArgument>(total) &&
        term.getType() == total.getType()) {
      auto scan = term.getDefiningOp<ScanOp>();
      placeAfter(b, scan.getBody(), slice->get());
      slice->set(combine(reduction, b(scan.sliceOf(total)), b(slice->get())));
      return task.write(accumulator.tensor, index, term);
    }
    placeAfter(b, total.getParentBlock(), {total, term});
    task.write(accumulator.tensor, index, combine(reduction, b(total), b(term)));
  }

  /// Builds in `block`, as early as `values` allow.
  static void placeAfter(OpBuilder& b, Block* block, ArrayRef<Value> values) {
    Operation* last = nullptr;
    for (const Value value : values) {
      Operation* op = value.getDefiningOp();
      if (op != nullptr && op->getBlock() == block &&
          (last == nullptr || last->isBeforeInBlock(op)))
        last = op;
    }
    b.setInsertionPoint(block, last == nullptr ? block->begin() : ++last->getIterator());
  }

  void finishSum(Accumulator& accumulator, Value result) {
    spmd::AllReduceOp sum = accumulator.sum;
    Axes axes = spmd::axesOf(sum);
    axes.pop_back();
    if (!accumulator.isStaged()) llvm::append_range(axes, stageAxes);
    llvm::sort(axes);
    b.setLoc(sum.getLoc());
    sum.replaceAllUsesWith(
        b.allReduce(sum.getReduction(), reshape(b(result), dimsOf(sum)), axes).value);
    sum.erase();
  }

  FunctionOp function;
  const Layout layout;
  ArrayRef<Operation*> loopOps;
  Value microbatch, microbatchNumbers;
  const Variance& variance;
  Segments segments;
  spmd::DeviceBuilder b;
  Axes stageAxes;
  spmd::PipelineShape shape{};
  spmd::Timetable timetable;
  std::unique_ptr<Block> body = std::make_unique<Block>();
  SmallVector<Accumulator> accumulators;
  /// The pipeline's scratch tensors, by segment.
  std::map<int32_t, SmallVector<Value>> kept;
  std::map<int32_t, SmallVector<TransferBuffer>> buffers;
};

/// Takes the accumulations that others wait for, or else all that are left.
bool formNextLoop(FunctionOp function, Value microbatch, const Variance& variance) {
  const Layout layout = layoutOf(function);
  const auto ops = llvm::to_vector(llvm::make_pointer_range(*function.getBody()));
  const auto all = llvm::filter_to_vector(ops, isAccumulation);
  const auto writers = llvm::filter_to_vector(
      ops, [&](Operation* op) { return !stageAxesOf(op, layout).empty() && writesCache(op); });
  if (all.empty() && writers.empty()) return false;
  auto sourcesOf = [](ArrayRef<Operation*> sums) {
    return withDependencies(llvm::map_to_vector(
        sums, [](Operation* sum) { return sum->getOperand(0).getDefiningOp(); }));
  };
  SmallVector<Operation*> sums = all;
  DenseSet<Operation*> sources = sourcesOf(sums);
  while (llvm::any_of(all, [&](Operation* sum) { return sources.contains(sum); })) {
    sums = llvm::filter_to_vector(all, [&](Operation* sum) { return sources.contains(sum); });
    sources = sourcesOf(sums);
  }

  sources.insert_range(withDependencies(writers));

  SetVector<Operation*> loopOps, readers(sums.begin(), sums.end());
  for (Operation* op : ops) {
    auto readsFrom = [reads = readsOf(op)](const SetVector<Operation*>& others) {
      return llvm::any_of(reads, [&](Value read) { return others.contains(read.getDefiningOp()); });
    };
    if (readsFrom(readers) || isa<AssignOp, OutputOp>(op)) {
      readers.insert(op);
    } else if (sources.contains(op) && (op == microbatch.getDefiningOp() || readsFrom(loopOps) ||
                                        !stageAxesOf(op, layout).empty())) {
      loopOps.insert(op);
    }
  }
  const auto later = readers.getArrayRef().drop_front(sums.size());
  LoopBuilder(function, loopOps.getArrayRef(), microbatch, variance)
      .build(llvm::map_to_vector(sums, llvm::CastTo<spmd::AllReduceOp>));
  for (Operation* op : later) op->moveBefore(function.getBody(), function.getBody()->end());
  // What nothing reads is erased as dead, once it no longer writes.
  for (Operation* op : writers) {
    for (CacheWriteOp write : allOps<CacheWriteOp>(op)) {
      write->dropAllUses();
      write.erase();
    }
  }
  return true;
}

struct FormPipelinePass : impl::FormPipelineBase<FormPipelinePass> {
  void runOnOperation() override {
    FunctionOp function = getOperation();
    if (!accumulates(function)) return markAllAnalysesPreserved();
    const int64_t axis = microbatchAxis(function.getLayoutWithMicrobatches());
    named::Builder b(&function.getBody()->front());
    const Value microbatch =
        spmd::CoordinateOp::create(b, NamedType::get(b.getI32Type(), {}), axis);
    function.walk([&](spmd::CoordinateOp op) {
      if (op != microbatch.getDefiningOp() && op.getAxisAttr().getInt() == axis)
        op.replaceAllUsesWith(microbatch);
    });
    const Layout layout = layoutOf(function);
    const Variance variance(function, layout);
    while (formNextLoop(function, microbatch, variance)) {
    }
    eraseDeadValues(function);
  }
};

}  // namespace
}  // namespace meshc
