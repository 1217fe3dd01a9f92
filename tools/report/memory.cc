#include "ir/spmd/pipeline.h"
#include "passes/schedule/summary.h"
#include "tools/check/explain.h"
#include "tools/report/sections.h"

using namespace mlir;
using namespace meshc::named;
using nlohmann::json;

namespace meshc {
namespace {

constexpr size_t kMaxMoments = 1000, kLargestListed = 10;
/// In the order of BufferKind.
constexpr std::array kKinds{"parameters",  "gradients", "optimizer",
                            "activations", "staging",   "cache"};

using Bytes = std::array<int64_t, kKinds.size()>;

struct Moment {
  int64_t step;
  Bytes live;
};

/// The steps at which something is computed, exchanged or allocated.
std::vector<Moment> momentsOf(ArrayRef<Operation*> steps, ArrayRef<PlacedBuffer> buffers) {
  std::vector<Bytes> changes(steps.size() + 2);
  std::vector<bool> allocates(steps.size() + 1);
  for (const PlacedBuffer& buffer : buffers) {
    changes[buffer.first][static_cast<size_t>(buffer.kind)] += buffer.bytes;
    changes[buffer.last + 1][static_cast<size_t>(buffer.kind)] -= buffer.bytes;
    allocates[buffer.first] = true;
  }
  std::vector<Moment> moments;
  Bytes live{};
  for (const auto [step, op] : llvm::enumerate(steps)) {
    std::ranges::transform(live, changes[step], live.begin(), std::plus());
    if (allocates[step] || spmd::isCollective(op) || workOf(op, /*tile=*/1))
      moments.push_back({static_cast<int64_t>(step), live});
  }
  return moments;
}

/// The fullest of each run of neighbours, so that the peak survives.
std::vector<Moment> thinned(ArrayRef<Moment> moments) {
  const size_t run = llvm::divideCeil(moments.size(), kMaxMoments);
  auto total = [](const Moment& moment) { return llvm::sum_of(moment.live); };
  std::vector<Moment> kept;
  for (size_t i = 0; i < moments.size(); i += run) {
    kept.push_back(std::ranges::max(moments.drop_front(i).take_front(run), {}, total));
  }
  return kept;
}

json describeLoop(Operation* op, size_t first) {
  size_t length = 0;
  op->walk([&](Operation*) { ++length; });
  json loop{{"first", first}, {"last", first + length - 1}, {"isScan", isa<ScanOp>(op)}};
  if (auto scan = dyn_cast<ScanOp>(op)) {
    loop["name"] = scan.getAdjoint() ? "backward" : "forward";
    if (scan.getKind() == LoopKind::chunks) loop["name"] = "chunks";
    loop["count"] = scan.getDimension().size;
  } else {
    loop["name"] = "microbatches";
    loop["count"] = cast<spmd::PipelineOp>(op).getMicrobatches();
  }
  return loop;
}

}  // namespace

json memorySection(FunctionOp scheduled, const Costs& costs) {
  // Numbered as the lives of buffers are.
  std::vector<Operation*> steps;
  scheduled.getBody()->walk<WalkOrder::PreOrder>([&](Operation* op) { steps.push_back(op); });
  const Summary summary = summarize(scheduled);

  json moments = json::array(), loops = json::array(), buffers = json::array();
  for (const auto& [step, live] : thinned(momentsOf(steps, summary.buffers))) {
    moments.push_back({{"step", step}, {"live", live}, {"op", shownLabelOf(steps[step])}});
  }
  for (const auto [step, op] : llvm::enumerate(steps)) {
    if (isa<ScanOp, spmd::PipelineOp>(op) && loops.size() < kMaxMoments)
      loops.push_back(describeLoop(op, step));
  }
  for (const PlacedBuffer& buffer : ArrayRef(summary.buffers).take_front(kLargestListed)) {
    buffers.push_back({{"kind", kKinds[static_cast<size_t>(buffer.kind)]},
                       {"bytes", buffer.bytes},
                       {"what", clipped(describeBuffer(buffer))},
                       {"first", buffer.first},
                       {"last", buffer.last}});
  }
  return {{"kinds", kKinds},
          {"moments", moments},
          {"loops", loops},
          {"buffers", buffers},
          {"reserve", costs.memory.peak - summary.memory.arena},
          {"evaluationIsLarger", costs.memory.activations > summary.memory.activations}};
}

}  // namespace meshc
