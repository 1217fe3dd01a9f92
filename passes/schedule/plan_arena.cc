#include <numeric>

#include "passes/common/strides.h"
#include "passes/passes.h"
#include "passes/schedule/arena.h"
#include "passes/schedule/buffer_kinds.h"
#include "passes/schedule/buffers.h"
#include "passes/schedule/occupancy.h"

using namespace mlir;
using namespace meshc::named;

namespace meshc {

#define GEN_PASS_DEF_PLANARENA
#include "passes/passes.h.inc"

namespace {

constexpr StringLiteral kPlaces = "arena.places", kArgumentPlaces = "arena.argument_places",
                        kBytes = "arena.bytes", kLives = "arena.lives";
/// Where the temporaries begin. A guest has its owner's, and the offset and size of each variable.
constexpr StringLiteral kFloor = "arena.floor", kShared = "arena.shared";

constexpr double kMaxBytes = 0x1p62;

struct Allocation {
  const Buffer* buffer;
  PlacedBuffer life;
  int64_t offset = 0;
};

class ArenaPlanner {
 public:
  explicit ArenaPlanner(ProgramOp program) : program(program), buffers(program) {}

  LogicalResult run() {
    number(*program.getBody());
    std::vector<Allocation> allocations;
    double total = 0;
    program.walk([&](Operation* op) {
      for (const Value result : op->getResults()) {
        const Buffer& buffer = buffers.of(result);
        if (buffer.owner || buffer.values.front() != result ||
            isa<ScalarOp, spmd::CoordinateOp>(op))
          continue;
        double bytes = static_cast<double>(typeOf(result).getElementBytes());
        for (const Dimension dim : dimsOf(result)) bytes *= static_cast<double>(dim.size);
        total += bytes;
        if (total <= kMaxBytes) allocations.push_back({&buffer, lifeOf(buffer)});
      }
    });
    if (total > kMaxBytes) {
      return emitError(program.getLoc(),
                       "a device's tensors take more than the limit of 2^62 bytes");
    }
    if (failed(takeSharedVariables(allocations))) return failure();
    record(pack(allocations), allocations);
    return success();
  }

 private:
  /// Places, and removes from `allocations`, the variables that another program owns.
  LogicalResult takeSharedVariables(std::vector<Allocation>& allocations) {
    const auto shared = program->getAttrOfType<DictionaryAttr>(kShared);
    if (!shared) return success();
    floor = program->getAttrOfType<IntegerAttr>(kFloor).getInt();
    for (VariableOp variable : program.getOps<VariableOp>()) {
      const auto place = shared.getAs<DenseI64ArrayAttr>(variable.getName());
      if (!place || place[1] != variable.getType().getBytes()) {
        return emitError(variable.getLoc())
               << "'" << variable.getName() << "' is not laid out as in the training step";
      }
      offsets[&buffers.of(variable)] = place[0];
    }
    std::erase_if(allocations, [&](const Allocation& a) { return offsets.contains(a.buffer); });
    return success();
  }

  void number(Block& block) {
    for (Operation& op : block) {
      const int64_t first = clock++;
      if (firstLoop == nullptr && isa<spmd::PipelineOp>(op)) firstLoop = &op;
      for (Region& region : op.getRegions()) number(region.front());
      spans[&op] = {first, clock - 1};
    }
  }

  PlacedBuffer lifeOf(const Buffer& buffer) {
    Operation* first = buffer.values.front().getDefiningOp();
    auto held = buffer.values;
    int64_t bytes = typeOf(held.front()).getBytes();
    if (!buffer.ends.empty()) bytes += typeOf(buffer.ends.front()).getBytes();
    if (buffer.index == spmd::Index::parity) bytes *= 2;
    for (const Value end : buffer.ends) held.append(buffers.of(end).values);
    PlacedBuffer life{kindOf(held, firstLoop),
                      llvm::divideCeilSigned(bytes, kArenaAlignment) * kArenaAlignment, clock, 0,
                      held.front()};
    for (const Value value : held) {
      life.first = std::min(life.first, spans[value.getDefiningOp()].first);
      life.last = std::max(life.last, spans[value.getDefiningOp()].second);
      forEachRead(value, [&](OpOperand& use) {
        Operation* reader = first->getBlock()->findAncestorOpInBlock(*use.getOwner());
        life.last = std::max(life.last, spans[reader].second);
      });
    }
    if (buffer.isPermanent) {
      life.first = 0;
      life.last = clock;
    }
    if (buffer.index == spmd::Index::parity) {
      std::tie(life.first, life.last) = spans[first->getParentOp()];
    }
    return life;
  }

  /// Permanent buffers first, then from the largest down, each in the lowest gap that holds it.
  int64_t pack(std::vector<Allocation>& allocations) {
    std::ranges::stable_sort(allocations, std::greater(), [](const Allocation& a) {
      return std::pair(a.buffer->isPermanent, a.life.bytes);
    });
    Occupancy temporaries(clock + 1);
    int64_t end = floor;
    for (auto& [buffer, life, offset] : allocations) {
      offset = floor;
      if (buffer->isPermanent) {
        floor += life.bytes;
      } else {
        offset += temporaries.takeLowest(life.bytes, life.first, life.last);
      }
      offsets[buffer] = offset;
      end = std::max(end, offset + life.bytes);
    }
    return end;
  }

  Place locate(Value value) {
    if (Operation* op = value.getDefiningOp(); op != nullptr && isView(op)) {
      Place place = locate(op->getOperand(0));
      if (auto slice = dyn_cast<SliceOp>(op)) {
        place[0] += slice.getStart() * stridesOf(slice.getX()).lookup(slice.getDimAttr()) *
                    typeOf(value).getElementBytes();
      }
      return place;
    }
    const Buffer& buffer = buffers.of(value);
    Place place = buffer.owner ? locate(buffer.owner) : Place{offsets.lookup(&buffer)};
    place[0] += buffer.slotsAhead * typeOf(value).getBytes();
    if (const auto index = static_cast<size_t>(buffer.index); index != 0) {
      place.resize(std::max(place.size(), index + 1));
      place[index] = typeOf(value).getBytes();
    }
    return place;
  }

  void record(int64_t bytes, ArrayRef<Allocation> allocations) {
    mlir::Builder b(program.getContext());
    auto places = [&](ValueRange values) {
      return b.getArrayAttr(llvm::map_to_vector(
          values, [&](Value value) -> Attribute { return b.getDenseI64ArrayAttr(locate(value)); }));
    };
    program.walk([&](Operation* op) {
      if (op->getNumResults() != 0) op->setDiscardableAttr(kPlaces, places(op->getResults()));
      if (isa<ScanOp, spmd::TaskOp>(op)) {
        op->setDiscardableAttr(kArgumentPlaces, places(op->getRegion(0).getArguments()));
      }
    });
    DenseMap<Operation*, SmallVector<Attribute>> lives;
    for (const auto& [buffer, life, offset] : allocations) {
      const auto result = cast<OpResult>(life.value);
      lives[result.getOwner()].push_back(
          b.getDenseI64ArrayAttr({result.getResultNumber(), static_cast<int64_t>(life.kind),
                                  life.bytes, life.first, life.last}));
    }
    for (const auto& [op, own] : lives) op->setDiscardableAttr(kLives, b.getArrayAttr(own));
    program->setDiscardableAttr(kBytes, b.getI64IntegerAttr(bytes));
    program->setDiscardableAttr(kFloor, b.getI64IntegerAttr(floor));
  }

  ProgramOp program;
  Buffers buffers;
  Operation* firstLoop = nullptr;
  int64_t clock = 0, floor = kArenaAlignment;
  DenseMap<Operation*, std::pair<int64_t, int64_t>> spans;
  DenseMap<const Buffer*, int64_t> offsets;
};

struct PlanArenaPass : impl::PlanArenaBase<PlanArenaPass> {
  void runOnOperation() override {
    if (failed(ArenaPlanner(getOperation()).run())) signalPassFailure();
  }
};

}  // namespace

Place placeOf(Value value) {
  const auto result = dyn_cast<OpResult>(value);
  const Attribute place =
      result ? result.getOwner()->getAttrOfType<ArrayAttr>(kPlaces)[result.getResultNumber()]
             : value.getParentBlock()->getParentOp()->getAttrOfType<ArrayAttr>(
                   kArgumentPlaces)[cast<BlockArgument>(value).getArgNumber()];
  return Place(cast<DenseI64ArrayAttr>(place).asArrayRef());
}

int64_t alignmentOf(Value value) {
  int64_t alignment = kArenaAlignment;
  for (const int64_t part : placeOf(value)) alignment = std::gcd(alignment, part);
  return alignment;
}

void shareArena(ProgramOp owner, ProgramOp guest) {
  mlir::Builder b(owner);
  NamedAttrList shared;
  for (VariableOp op : owner.getOps<VariableOp>()) {
    shared.append(op.getName(), b.getDenseI64ArrayAttr({placeOf(op)[0], op.getType().getBytes()}));
  }
  guest->setDiscardableAttr(kShared, shared.getDictionary(b.getContext()));
  guest->setDiscardableAttr(kFloor, owner->getAttr(kFloor));
}

SmallVector<std::pair<int64_t, int64_t>> sharedVariables(ProgramOp guest) {
  SmallVector<std::pair<int64_t, int64_t>> places;
  for (const NamedAttribute entry : NamedAttrList(guest->getAttrOfType<DictionaryAttr>(kShared))) {
    const auto place = cast<DenseI64ArrayAttr>(entry.getValue());
    places.emplace_back(place[0], place[1]);
  }
  return places;
}

int64_t plannedBytes(ProgramOp program) {
  return program->getAttrOfType<IntegerAttr>(kBytes).getInt();
}

int64_t arenaBytes(ProgramOp program) {
  int64_t bytes = 0;
  for (ProgramOp each : program->getParentOfType<ModuleOp>().getOps<ProgramOp>()) {
    bytes = std::max(bytes, plannedBytes(each));
  }
  return bytes;
}

std::vector<PlacedBuffer> placedBuffers(ProgramOp program) {
  std::vector<PlacedBuffer> placed;
  program.walk([&](Operation* op) {
    const auto lives = op->getAttrOfType<ArrayAttr>(kLives);
    if (!lives) return;
    for (const DenseI64ArrayAttr life : lives.getAsRange<DenseI64ArrayAttr>()) {
      placed.push_back(
          {static_cast<BufferKind>(life[1]), life[2], life[3], life[4], op->getResult(life[0])});
    }
  });
  return placed;
}

}  // namespace meshc
