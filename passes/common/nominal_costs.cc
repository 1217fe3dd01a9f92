#include "passes/common/nominal_costs.h"

#include "ir/loop/ops.h"
#include "ir/spmd/ops.h"

using namespace mlir;
using namespace meshc::named;

namespace meshc {
namespace {

constexpr double kLaunchesOfAnExchange = 4;
/// Attention does about half as many operations in a second as a product.
constexpr double kAttentionSlowdown = 2;

}  // namespace

NominalCosts::NominalCosts(FunctionOp function)
    : target(targetOf(function)), layout(layoutOf(function)) {}

double NominalCosts::ofComputing(Operation* op) const {
  if (auto call = dyn_cast<LibraryCall>(op)) {
    const Work work = call.getWork(/*tile=*/1);
    return ofLaunch() +
           work.operations * (work.kind == Work::Kind::Attention ? kAttentionSlowdown : 1);
  }
  if (isa<loop::LaunchOp>(op))
    return ofLaunch() + bytesOf(op) * static_cast<double>(target.getByteCost());
  auto scan = dyn_cast<ScanOp>(op);
  if (!scan) return 0;
  double turn = 0;
  for (Operation& inner : *scan.getBody()) turn += ofComputing(&inner);
  return turn * static_cast<double>(scan.getDimension().size);
}

double NominalCosts::ofCopying(Value value) const {
  return 2 * bytesOf(value) * static_cast<double>(target.getByteCost());
}

double NominalCosts::ofExchange(Operation* op) const {
  using enum spmd::CollectiveKind;
  const auto ways = static_cast<double>(layout.ways(spmd::axesOf(op)));
  double sent = std::max(bytesOf(op->getOperands()), bytesOf(op->getResults()));
  if (!isa<spmd::PermuteOp>(op) && !spmd::starts(op, permute)) sent *= (ways - 1) / ways;
  if (isa<spmd::AllReduceOp>(op) || spmd::starts(op, all_reduce)) sent *= 2;
  const int64_t byteCost = leavesNode(op) ? target.getNetworkByteCost() : target.getNodeByteCost();
  return kLaunchesOfAnExchange * ofLaunch() + sent * static_cast<double>(byteCost);
}

bool NominalCosts::leavesNode(Operation* exchange) const {
  const Axes axes = spmd::axesOf(exchange);
  const Layout spanned{{layout.mesh.begin() + std::ranges::min(axes), layout.mesh.end()}};
  return spanned.deviceCount() > target.getNodeDevices();
}

}  // namespace meshc
