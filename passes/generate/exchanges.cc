#include "passes/generate/exchanges.h"

#include "passes/generate/pipeline_loop.h"
#include "passes/generate/pointers.h"
#include "passes/schedule/loop_indices.h"

using namespace mlir;
using namespace meshc::named;
using llvm::formatv;
using enum meshc::spmd::CollectiveKind;

namespace meshc {

void ExchangePrinter::print(spmd::StartOp op) {
  if (op.getAhead()) return printAhead(op, /*isForNextTurn=*/false);
  if (op.getLast()) {
    out.open("if (microbatch == {0})",
             op->getParentOfType<spmd::PipelineOp>().getMicrobatches() - 1);
    printCalls(op, pointer);
    return out.close();
  }
  op.getByLayer() ? printLayer(op, "0") : printCalls(op, pointer);
}

void ExchangePrinter::printLayer(spmd::StartOp op, const std::string& layer) {
  auto ofLayer = [&](Value stack) -> std::string {
    return formatv("{0} + ({1}) * {2}", pointer(stack), layer,
                   typeOf(stack).getNumElements() / op.getLayers());
  };
  printCalls(op, ofLayer);
}

/// The first pass through a layer waits for it, and starts the next one. Starting all at once would
/// hold up other groups, because NCCL starts its kernels in order.
void ExchangePrinter::printLayerWait(spmd::StartOp start, ScanOp scan) {
  if (scan.getAdjoint()) return;
  const int64_t layers = scan.getDimension().size;
  const std::string next =
      layers == start.getLayers() ? "layer + 1" : formatv("chunk * {0} + layer + 1", layers).str();
  const bool repeats = isa<spmd::TaskOp>(scan->getParentOp());
  if (repeats) out.open("if (microbatch == 0)");
  out.line("collectives.wait_for({0});", markOf(start));
  out.open("if ({0} < {1})", next, start.getLayers());
  printLayer(start, next);
  out.close();
  if (repeats) out.close();
}

void ExchangePrinter::print(spmd::WaitOp op) {
  if (const spmd::StartOp start = op.getStartByLayer())
    return printLayerWait(start, cast<ScanOp>(op->getParentOp()));
  for (const spmd::StartOp start : op.getStarts())
    out.line("collectives.wait_for({0});", markOf(start));
  if (const spmd::StartOp start = op.getStartAhead()) printAhead(start, /*isForNextTurn=*/true);
}

/// The first turn starts its own exchange, and each but the last that of the next.
void ExchangePrinter::printAhead(spmd::StartOp op, bool isForNextTurn) {
  auto scan = cast<ScanOp>(op->getParentOp());
  out.open("if ({0} {1} {2})", indexNames(scan.getBody()).back(), isForNextTurn ? "!=" : "==",
           isForNextTurn != scan.getReverse() ? lastTurnOf(scan) : "0");
  const int64_t turns = !isForNextTurn ? 0 : scan.getReverse() ? -1 : 1;
  printCalls(op, [&](Value value) { return pointerAhead(value, scan, turns); });
  out.close();
}

void ExchangePrinter::printCalls(spmd::StartOp op, Locate pointerTo) {
  ValueRange buffers = op.getBuffers();
  for (const ValueRange tensors : op.getCalls()) {
    if (op.getBucket() || tensors.size() > 1) {
      printBucket(op, tensors, buffers, pointerTo);
    } else {
      printSingle(op, tensors[0], buffers[0], pointerTo);
    }
    buffers = buffers.drop_front(tensors.size());
  }
  if (op.getLast()) return;
  out.line("collectives.mark({0}, {1});", description.group(spmd::axesOf(op)), markOf(op));
}

void ExchangePrinter::printBucket(spmd::StartOp op, ValueRange tensors, ValueRange buffers,
                                  Locate pointerTo) {
  const size_t group = description.group(spmd::axesOf(op));
  const bool sums = op.getKind() == all_reduce;
  out.open("collectives.{0}_bucket({1}, {2}, std::initializer_list<{3}>",
           sums                         ? "sum"
           : op.getKind() == all_gather ? "gather"
                                        : "scatter",
           group, runtimeType(tensors[0]), sums ? "Summand" : "Transfer");
  for (const auto [tensor, buffer] : llvm::zip(tensors, buffers)) {
    const int64_t count = countOf(op, tensor);
    std::string places = pointerTo(buffer);
    if (!sums) places.insert(0, pointerTo(tensor) + ", ");
    if (!sums && op.getBucket())
      places += formatv(" + int64_t{{device.index({0})} * {1}", group, count);
    out.line("{{{0}, {1}},", places, count);
  }
  out.close("});");
}

void ExchangePrinter::printSingle(spmd::StartOp op, Value sent, Value received, Locate pointerTo) {
  const Axes axes = spmd::axesOf(op);
  const size_t group = description.group(axes);
  SmallVector<std::string> arguments{std::to_string(group), runtimeType(sent)};
  if (op.getKind() == all_reduce)
    arguments.push_back("Reduction::" + stringifyReduction(op.getReduction()).str());
  arguments.append({pointerTo(sent), pointerTo(received), std::to_string(countOf(op, sent))});
  if (op.getKind() == permute) {
    const int64_t ways = layout.ways(axes);
    const std::string own = formatv("device.index({0})", group);
    for (const int64_t shift : {ways - op.getShift(), op.getShift()}) {
      arguments.push_back(
          op.getTranspose()
              ? formatv("{0} % {1} * {1} + {0} / {1}", own, layout.mesh[axes[0]].size).str()
              : formatv("({0} + {1}) % {2}", own, shift, ways).str());
    }
  }
  out.line("collectives.{0}({1});", spmd::shortNameOf(op), llvm::join(arguments, ", "));
}

int64_t ExchangePrinter::countOf(spmd::StartOp op, Value sent) const {
  const bool sendsBlocks = op.getKind() == reduce_scatter || op.getKind() == all_to_all;
  return typeOf(sent).getNumElements() / op.getLayers() /
         (sendsBlocks ? layout.ways(spmd::axesOf(op)) : 1);
}

int64_t ExchangePrinter::markOf(spmd::StartOp op) {
  const auto [known, isNew] = marks.try_emplace(op);
  if (isNew) known->second = description.addMarks(1);
  return known->second;
}

}  // namespace meshc
