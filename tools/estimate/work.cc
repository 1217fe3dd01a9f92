#include "tools/estimate/work.h"

#include <cmath>

#include "ir/loop/ops.h"
#include "ir/spmd/ops.h"
#include "llvm/ADT/TypeSwitch.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "passes/common/dependencies.h"
#include "passes/common/strides.h"

using namespace mlir;
using namespace meshc::named;

namespace meshc {
namespace {

/// A polynomial or a hash takes about this many simple operations.
constexpr double kFunctionOperations = 16;

double bytesOf(ValueRange tensors) {
  double bytes = 0;
  for (const Value tensor : tensors) bytes += static_cast<double>(typeOf(tensor).getBytes());
  return bytes;
}

double bytesOf(Operation* op) { return bytesOf(op->getOperands()) + bytesOf(op->getResults()); }

/// Of its two products going forward.
template <class Op>
double attentionFlops(Op op) {
  auto sizeIn = [](Value tensor, StringAttr dim) {
    return static_cast<double>(sizeAlong(tensor, dim));
  };
  const double depth = sizeIn(op.getQ(), op.getDepthDimAttr()),
               keys = sizeIn(op.getK(), op.getKeyDimAttr());
  const double scores = entriesOf(dimsOf(op.getQ())) / depth * keys;
  // With the sequence split, all wait for the device whose queries see the most keys.
  const double queries = sizeIn(op.getQ(), op.getQueryDimAttr());
  const double seen =
      op.getCausal() ? 1 - std::min(queries, keys) / std::max(queries, keys) / 2 : 1;
  return 2 * scores * seen * (depth + sizeIn(op.getV(), op.getValueDimAttr()));
}

Work productWork(EinsumOp op, int64_t tile) {
  const ProductForm form(op);
  auto tiled = [&](DimsRef side) {
    return static_cast<double>(llvm::alignTo(numElements(side), tile));
  };
  return {Work::Kind::Product,
          2 * entriesOf(form.batch) * tiled(form.m) * tiled(form.n) * entriesOf(form.k),
          bytesOf(op), typeOf(op.getX()).isNarrow()};
}

/// What depends on no index is computed once, and so is free.
Work loopWork(loop::LaunchOp launch) {
  loop::KernelOp kernel = launch.lookUpKernel();
  const auto rows = static_cast<double>(llvm::product_of(kernel.getRows()));
  const double entries = rows * static_cast<double>(llvm::product_of(kernel.getColumns()));
  Work work{Work::Kind::Loop, 0, bytesOf(launch.getOutputs())};
  // A table that is gathered from is read only where the result has entries.
  for (const Value input : launch.getInputs()) {
    work.bytes += std::min(entriesOf(dimsOf(input)), entries) *
                  static_cast<double>(typeOf(input).getElementBytes());
  }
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

double entriesOf(DimsRef dims) {
  double entries = 1;
  for (const Dimension dim : dims) entries *= static_cast<double>(dim.size);
  return entries;
}

std::optional<Work> workOf(Operation* op, int64_t tile) {
  auto attention = [](auto typed, double passes) {
    return Work{Work::Kind::Attention, passes * attentionFlops(typed),
                bytesOf(typed.getOperation()), typeOf(typed.getQ()).isNarrow()};
  };
  return TypeSwitch<Operation*, std::optional<Work>>(op)
      .Case([&](EinsumOp product) { return productWork(product, tile); })
      .Case([&](AttentionOp forward) { return attention(forward, 1); })
      .Case<AttentionGradientOp, PackedAttentionGradientOp>(
          [&](auto backward) { return attention(backward, 2.5); })
      .Case(loopWork)
      .Case([&](loop::CopyOp) { return Work{Work::Kind::Loop, 0, bytesOf(op)}; })
      .Case([](ScatterOp scatter) {
        return Work{Work::Kind::Loop, 0, 3 * bytesOf(scatter.getUpdates())};
      })
      .Default(std::nullopt);
}

double secondsFor(const Work& work, const Hardware& device) {
  const double flops = work.isNarrow ? device.productNarrowFlops : device.productFlops;
  const double rate = work.kind == Work::Kind::Product     ? flops
                      : work.kind == Work::Kind::Attention ? flops * device.attentionShare
                                                           : device.operationRate;
  const double bandwidth =
      work.kind == Work::Kind::Product ? device.productBandwidth : device.bandwidth;
  return device.launch + work.operations / rate + work.bytes / bandwidth;
}

/// Sums and gathers go round rings, which leave a node through the ports of all its members.
Traffic trafficOf(Operation* collective, const Extents& mesh, const Hardware& device) {
  const auto [inside, nodes] = spreadOf(spmd::axesOf(collective), mesh, device);
  const double ways = inside * nodes;
  const double bytes =
      std::max(bytesOf(collective->getOperands()), bytesOf(collective->getResults()));
  if (isa<spmd::PermuteOp>(collective)) {
    return nodes > 1 ? Traffic{.network = {bytes, 1}} : Traffic{.node = {bytes, 1}};
  }
  if (isa<spmd::AllToAllOp>(collective)) {
    return {{bytes * (inside - 1) / ways, std::log2(inside)},
            {bytes * (ways - inside) / ways, std::log2(nodes)}};
  }
  const double passes = isa<spmd::AllReduceOp, spmd::StartBucketOp>(collective) ? 2 : 1;
  return {{passes * bytes * (inside - 1) / inside, passes * std::log2(inside)},
          {passes * bytes * (nodes - 1) / ways, passes * std::log2(nodes)}};
}

double secondsFor(const Traffic& traffic, const Hardware& device) {
  return traffic.node.rounds * device.nodeLatency + traffic.network.rounds * device.networkLatency +
         std::max(traffic.node.bytes / device.nodeBandwidth,
                  traffic.network.bytes / device.networkBandwidth);
}

double modelFlops(ProgramOp recorded) {
  double flops = 0;
  auto gradients = *recorded.getOps<GradientsOp>().begin();
  const DenseSet<Operation*> needed = withDependencies({gradients.getLoss().getDefiningOp()});
  recorded.walk([&](Operation* op) {
    if (!needed.contains(recorded.getBody()->findAncestorOpInBlock(*op))) return;
    auto scan = op->getParentOfType<ScanOp>();
    const double runs = scan ? static_cast<double>(scan.getSize()) : 1;
    if (auto attention = dyn_cast<AttentionOp>(op)) flops += runs * attentionFlops(attention);
    if (auto product = dyn_cast<EinsumOp>(op)) {
      flops += runs * 2 * entriesOf(dimsOf(product)) * entriesOf(product.getReducedDims());
    }
  });
  return 3 * flops;
}

}  // namespace meshc
