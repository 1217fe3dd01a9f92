#include "passes/communicate/task_builder.h"

using namespace mlir;
using namespace meshc::named;
using meshc::spmd::Index;

namespace meshc {
namespace {

/// A smaller share would not repay the gather's latency.
constexpr int64_t kLeastShare = 256;

}  // namespace

TaskBuilder::TaskBuilder(Location location) : b(location, location.getContext()) {
  b.setInsertionPointToEnd(body.get());
}

Value TaskBuilder::partOf(Value tensor, Index index) {
  Part& part = parts[tensor];
  if (!part.old) {
    const DimsRef dims = dimsOf(tensor).drop_front(index == Index::none ? 0 : 1);
    part = {index, body->addArgument(typeOf(tensor).withDims(dims), tensor.getLoc())};
  }
  return part.written ? part.written : part.old;
}

void TaskBuilder::write(Value tensor, Index index, Value value) {
  partOf(tensor, index);
  parts[tensor].written = value;
}

spmd::TaskOp TaskBuilder::create(OpBuilder& outside, int32_t segment, bool reverse) {
  auto sorted = parts.takeVector();
  std::ranges::stable_partition(sorted,
                                [](auto& entry) { return entry.second.written != nullptr; });
  SmallVector<Value> tensors, written;
  SmallVector<Attribute> indices;
  for (auto& [tensor, part] : sorted) {
    tensors.push_back(tensor);
    indices.push_back(spmd::IndexAttr::get(b.getContext(), part.index));
    if (part.written) written.push_back(part.written);
  }
  b.setInsertionPointToEnd(body.get());
  spmd::FinishOp::create(b, written);
  for (auto& [tensor, part] : sorted) {
    part.old.replaceAllUsesWith(body->addArgument(part.old.getType(), part.old.getLoc()));
  }
  body->eraseArguments(0, sorted.size());
  auto task = spmd::TaskOp::create(outside, b.getLoc(), tensors, b.getArrayAttr(indices), segment,
                                   reverse, /*portion=*/nullptr);
  task.getRegion().push_back(body.release());
  return task;
}

TransferBuffer::TransferBuffer(Block& pipeline, Value value, int64_t slots, const Axes& alike,
                               const Layout& layout)
    : whole(typeOf(value)), share(whole) {
  int64_t entries = whole.getNumElements();
  const StringAttr name = StringAttr::get(value.getContext(), "entry");
  flat = whole.withDims(Dimension{name, entries});
  for (const int64_t axis : alike) {
    const int64_t ways = layout.mesh[axis].size;
    if (ways == 1 || entries % ways != 0 || entries / ways < kLeastShare) continue;
    sharers.push_back(axis);
    share = whole.withDims(Dimension{name, entries /= ways});
  }
  tensor = addSlots(pipeline, share, slots, value.getLoc());
}

Value TransferBuffer::read(TaskBuilder& task) const {
  const Value part = task.partOf(tensor, Index::buffer);
  if (sharers.empty()) return part;
  const Value gathered =
      spmd::AllGatherOp::create(task.b, flat, part, sharers, flat.getDims()[0].name);
  return reshape(task.b(gathered), whole.getDims());
}

void TransferBuffer::write(TaskBuilder& task, Index index, Value value) const {
  if (!sharers.empty()) {
    const Value entries = reshape(task.b(value), flat.getDims());
    value = spmd::OwnSliceOp::create(task.b, share, entries, sharers, flat.getDims()[0].name);
  }
  task.write(tensor, index, value);
}

Value addSlots(Block& pipeline, NamedType type, int64_t slots, Location location) {
  const Dimension slot{freshName(type.getContext(), type.getDims(), "slot"), slots};
  return pipeline.addArgument(type.withDims(join(slot, type.getDims())), location);
}

}  // namespace meshc
