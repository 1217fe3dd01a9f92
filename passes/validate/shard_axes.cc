#include "passes/validate/shard_axes.h"

#include <set>

#include "passes/common/communicator.h"
#include "passes/common/microbatches.h"

using namespace mlir;
using namespace meshc::named;

namespace meshc {
namespace {

/// A parameter this much smaller than the largest, as a norm's weight is, repays no further calls.
constexpr double kLargestOverNegligible = 64;

using AxisSet = std::set<int64_t>;

AxisSet axesSplitting(DimsRef dims, const Layout& layout) {
  AxisSet axes;
  for (const Dimension dim : dims) {
    for (const int64_t axis : layout.splittingAxesOf(dim.name.getValue())) axes.insert(axis);
  }
  return axes;
}

AxisSet either(AxisSet a, const AxisSet& b) {
  a.insert(b.begin(), b.end());
  return a;
}

/// How one parameter could be sharded.
struct ShardOptions {
  StringRef name;
  /// The axes that split it, those of the data that do not, and all that could shard it.
  AxisSet own, ofData, widest;
  /// Of it and its optimizer state, on a device, if sharded over `ofData`.
  double bytes = 0, stateBytes = 0;
};

SmallVector<ShardOptions> shardOptionsOf(ProgramOp program, const Layout& layout) {
  FunctionOp function = program.getMainFunction();
  const Axes stages = pipelineAxes(function, layout);
  AxisSet data;
  for (InputOp input : function.getOps<InputOp>()) data.merge(axesSplitting(dimsOf(input), layout));
  DenseMap<StringRef, double> stateBytes;
  for (VariableOp variable : program.getOps<VariableOp>()) {
    if (variable.getOf())
      stateBytes[*variable.getOf()] += static_cast<double>(variable.getType().getBytes());
  }
  SmallVector<ShardOptions> all;
  for (VariableOp variable : program.getOps<VariableOp>()) {
    if (!variable.isParameter()) continue;
    ShardOptions options{variable.getSymName(),
                         axesSplitting(variable.getType().getDims(), layout)};
    double ways = 1;
    for (const int64_t axis : llvm::seq(std::ssize(layout.mesh))) {
      const auto size = static_cast<double>(layout.mesh[axis].size);
      if (options.own.contains(axis)) {
        ways *= size;
      } else if (size > 1 && !llvm::is_contained(stages, axis)) {
        options.widest.insert(axis);
        if (!data.contains(axis)) continue;
        options.ofData.insert(axis);
        ways *= size;
      }
    }
    options.bytes = static_cast<double>(variable.getType().getBytes()) / ways;
    options.stateBytes = stateBytes.lookup(options.name) / ways;
    all.push_back(options);
  }
  return all;
}

}  // namespace

DenseMap<StringRef, Axes> chooseShardAxes(ProgramOp program, const Layout& layout) {
  const SmallVector<ShardOptions> all = shardOptionsOf(program, layout);
  auto listOf = [](const AxisSet& axes) { return Axes(axes.begin(), axes.end()); };

  // Shards are gathered over their axes, and the gradients' norm sums over all of a shard's.
  DenseMap<StringRef, Axes> chosen;
  std::set<AxisSet> communicators;
  double largest = 0;
  for (const ShardOptions& options : all) {
    if (!options.ofData.empty()) chosen[options.name] = listOf(options.ofData);
    communicators.insert({options.ofData, either(options.own, options.ofData)});
    largest = std::max(largest, options.bytes);
  }

  std::map<AxisSet, SmallVector<const ShardOptions*>> groups;
  for (const ShardOptions& options : all) {
    if (options.widest != options.ofData && options.bytes * kLargestOverNegligible >= largest)
      groups[options.widest].push_back(&options);
  }
  for (const auto& [widest, members] : groups) {
    std::set<AxisSet> needed = communicators;
    double saved = 0;
    for (const ShardOptions* member : members) {
      needed.insert({widest, either(member->own, widest)});
      const double kept = static_cast<double>(layout.ways(listOf(member->ofData))) /
                          static_cast<double>(layout.ways(listOf(widest)));
      saved += (1 - kept) * (member->stateBytes + (program.getZero() == 3 ? member->bytes : 0));
    }
    const int64_t added = std::ssize(needed) - std::ssize(communicators);
    if (saved <= static_cast<double>(added * kCommunicatorReserve)) continue;
    communicators = needed;
    for (const ShardOptions* member : members) chosen[member->name] = listOf(widest);
  }
  return chosen;
}

}  // namespace meshc
