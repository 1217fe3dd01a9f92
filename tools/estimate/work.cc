#include "tools/estimate/work.h"

#include <cmath>

#include "ir/loop/ops.h"
#include "llvm/ADT/TypeSwitch.h"
#include "mlir/Dialect/Math/IR/Math.h"

#include "ir/named/dataflow.h"
#include "passes/generate/cuda_tiling.h"

using namespace mlir;
using namespace meshc::named;

namespace meshc {
namespace {

/// A polynomial or a hash takes about this many simple operations.
constexpr double kFunctionOperations = 16;

/// Rows that miss the alignment keep a product off the newest kernels. m87-labs/kestrel#143
/// measured this on Hopper.
constexpr double kMisalignedSlowdown = 3.5;

/// DeepSeek-V3 keeps both kinds of link busy with this many (arXiv:2412.19437, section 3.2.2).
constexpr double kExchangeMultiprocessors = 20;

/// What depends on no index is computed once, and so is free.
Work loopWork(loop::LaunchOp launch) {
  loop::KernelOp kernel = launch.lookUpKernel();
  const auto rows = static_cast<double>(llvm::product_of(kernel.getRows()));
  const double entries = rows * static_cast<double>(llvm::product_of(kernel.getColumns())) /
                         static_cast<double>(kernel.dividesColumns() ? kernel.getParts() : 1);
  Work work{Work::Kind::Loop, 0, bytesOf(launch.getOutputs())};
  // A table that is gathered from is read only where the result has entries.
  for (const Value input : launch.getInputs()) {
    work.bytes += std::min(entriesOf(dimsOf(input)), entries) *
                  static_cast<double>(typeOf(input).getElementBytes());
  }
  work.blocks = static_cast<double>(CudaTiling(kernel).blocks());
  DenseMap<Value, double> runs;
  for (const Value index : kernel.getRowIndices()) runs[index] = rows;
  kernel.getBody()->walk<WalkOrder::PreOrder>([&](Operation* op) {
    double own = 0;
    if (auto sweep = dyn_cast<loop::SweepOp>(op)) {
      for (const Value index : sweep.getBody()->getArguments()) runs[index] = entries;
      own = rows;
    }
    for (const Value operand : op->getOperands()) own = std::max(own, runs.lookup(operand));
    for (const Value result : op->getResults()) runs[result] = own;
    const bool isFunction = isa<math::MathDialect>(op->getDialect()) || isa<loop::RandomOp>(op);
    work.operations += own * (isFunction               ? kFunctionOperations
                              : isa<loop::YieldOp>(op) ? 4.0 * op->getNumOperands()
                                                       : 1);
  });
  return work;
}

}  // namespace

std::optional<Work> workOf(Operation* op, int64_t tile) {
  return TypeSwitch<Operation*, std::optional<Work>>(op)
      .Case([&](LibraryCall call) { return call.getWork(tile); })
      .Case(loopWork)
      .Case([&](loop::CopyOp) { return Work{Work::Kind::Loop, 0, bytesOf(op)}; })
      .Default(std::nullopt);
}

double secondsFor(const Work& work, const Hardware& device) {
  const double flops = !work.isNarrow      ? device.productFlops
                       : work.isMisaligned ? device.productNarrowFlops / kMisalignedSlowdown
                                           : device.productNarrowFlops;
  const double rate = work.kind == Work::Kind::Product     ? flops
                      : work.kind == Work::Kind::Attention ? flops * device.attentionShare
                                                           : device.operationRate;
  const double bandwidth =
      work.kind == Work::Kind::Product ? device.productBandwidth : device.bandwidth;
  const double idleness = std::max(1.0, device.multiprocessors / work.blocks);
  return device.launch + idleness * (work.operations / rate + work.bytes / bandwidth);
}

/// An exchange holds some of a GPU's multiprocessors, and reads and writes what it sends. That
/// traffic slows only what memory bounds, unless the device's own cores do the copying.
double shareLostToExchange(const Work& work, double linkBandwidth, const Hardware& device) {
  const bool feelsTraffic = work.kind == Work::Kind::Loop || device.isShared();
  return std::max(
      device.multiprocessors > 0 ? kExchangeMultiprocessors / device.multiprocessors : 0,
      feelsTraffic ? std::min(2 * linkBandwidth / device.bandwidth, 1.0) : 0);
}

/// Sums and gathers go round rings, which leave a node through the ports of all its members.
Traffic trafficOf(spmd::StartOp collective, const Extents& mesh, const Hardware& device) {
  const auto [inside, nodes] = spreadOf(spmd::axesOf(collective), mesh, device);
  const double ways = inside * nodes;
  const double bytes =
      std::max(bytesOf(collective->getOperands()), bytesOf(collective.getBuffers())) /
      static_cast<double>(collective.getLayers());
  if (collective.getKind() == spmd::CollectiveKind::permute) {
    return nodes > 1 ? Traffic{.network = {bytes, 1}} : Traffic{.node = {bytes, 1}};
  }
  if (collective.getKind() == spmd::CollectiveKind::all_to_all) {
    return {{bytes * (inside - 1) / ways, std::log2(inside)},
            {bytes * (ways - inside) / ways, std::log2(nodes)}};
  }
  const double passes = collective.getKind() == spmd::CollectiveKind::all_reduce ? 2 : 1;
  return {{passes * bytes * (inside - 1) / inside, passes * std::log2(inside)},
          {passes * bytes * (nodes - 1) / ways, passes * std::log2(nodes)}};
}

double secondsFor(const Traffic& traffic, const Hardware& device) {
  return traffic.node.rounds * device.nodeLatency + traffic.network.rounds * device.networkLatency +
         std::max(traffic.node.bytes / device.nodeBandwidth,
                  traffic.network.bytes / device.networkBandwidth);
}

double modelFlops(FunctionOp recorded) {
  const DenseSet<Value> needed = withSources(outputsOf(recorded));
  double flops = 0;
  recorded.walk([&](LibraryCall call) {
    if (needed.contains(call->getResult(0)))
      flops += repeatsOf(call) * call.getWork(/*tile=*/1).operations;
  });
  return (recorded.getUpdate() ? 3 : 1) * flops;
}

}  // namespace meshc
