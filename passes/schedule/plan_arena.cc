#include <numeric>
#include <span>

#include "ir/named/strides.h"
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
                        kLives = "arena.lives";

constexpr double kMaxBytes = 0x1p62;

/// Unlike `getBytes`, this cannot overflow.
double sizeOf(NamedType type) {
  return entriesOf(type.getDims()) * static_cast<double>(type.getElementBytes());
}

int64_t aligned(int64_t bytes) {
  return llvm::divideCeilSigned(bytes, kArenaAlignment) * kArenaAlignment;
}

LogicalResult refuseSize(Operation* op) {
  return emitError(op->getLoc(), "a device's tensors take more than the limit of 2^62 bytes");
}

struct Allocation {
  const Buffer* buffer;
  PlacedBuffer life;
  int64_t offset = 0;
};

/// Places one function's inputs from `floor` on, which then lies past them, and its temporaries
/// above.
class ArenaPlanner {
 public:
  ArenaPlanner(FunctionOp function, const SymbolTable& symbols, int64_t& floor)
      : function(function),
        symbols(symbols),
        buffers(function, symbols),
        kinds(function, symbols),
        floor(floor) {}

  LogicalResult run() {
    number(*function.getBody());
    std::vector<Allocation> allocations;
    auto total = static_cast<double>(floor);
    function.walk([&](Operation* op) {
      for (const Value result : op->getResults()) {
        const Buffer& buffer = buffers.of(result);
        if (buffer.owner || buffer.values.front() != result || !hasBuffer(result)) continue;
        if (!isa<ReadOp>(op)) total += sizeOf(typeOf(result));
        if (total <= kMaxBytes) allocations.push_back({&buffer, lifeOf(buffer)});
      }
    });
    if (total > kMaxBytes) return refuseSize(function);
    record(pack(allocations), allocations);
    return success();
  }

 private:
  void number(Block& block) {
    for (Operation& op : block) {
      const int64_t first = clock++;

      for (Region& region : op.getRegions()) number(region.front());
      spans[&op] = {first, clock - 1};
    }
  }

  PlacedBuffer lifeOf(const Buffer& buffer) {
    Operation* first = buffer.values.front().getDefiningOp();
    auto held = buffer.values;
    int64_t bytes = typeOf(held.front()).getBytes();
    if (!buffer.ends.empty()) bytes += typeOf(buffer.ends.front()).getBytes();
    if (buffer.isDoubled) bytes *= 2;
    for (const Value end : buffer.ends) held.append(buffers.of(end).values);
    PlacedBuffer life{kinds.of(held), aligned(bytes), clock, 0, held.front()};
    for (const Value value : held) {
      life.first = std::min(life.first, spans[value.getDefiningOp()].first);
      life.last = std::max(life.last, spans[value.getDefiningOp()].second);
      forEachRead(value, [&](OpOperand& use) {
        Operation* reader = first->getBlock()->findAncestorOpInBlock(*use.getOwner());
        life.last = std::max(life.last, spans[endOfRead(reader)].second);
      });
    }
    if (buffer.isPermanent) {
      life.first = 0;
      life.last = clock;
    }
    if (buffer.isDoubled) std::tie(life.first, life.last) = spans[first->getParentOp()];
    return life;
  }

  /// The smaller of two packings: from the largest buffer down, and from the longest life down.
  int64_t pack(std::vector<Allocation>& allocations) {
    std::ranges::stable_sort(allocations, std::greater(), [](const Allocation& a) {
      return std::pair(a.buffer->isPermanent, a.life.bytes);
    });
    const auto temporaries = std::ranges::find_if_not(
        allocations, [](const Allocation& a) { return a.buffer->isPermanent; });
    for (auto& [buffer, life, offset] : llvm::make_range(allocations.begin(), temporaries)) {
      auto read = life.value.getDefiningOp<ReadOp>();
      offset = read ? read.lookUpVariable(symbols).getOffsetAttr().getInt()
                    : std::exchange(floor, floor + life.bytes);
    }
    std::vector<Allocation> byLife(temporaries, allocations.end());
    std::ranges::stable_sort(byLife, std::greater(),
                             [](const Allocation& a) { return a.life.last - a.life.first; });
    const int64_t endBySize = placeInOrder({temporaries, allocations.end()}),
                  endByLife = placeInOrder(byLife);
    if (endByLife < endBySize) llvm::copy(byLife, temporaries);
    for (const Allocation& allocation : allocations) offsets[allocation.buffer] = allocation.offset;
    return std::min(endBySize, endByLife);
  }

  /// Each goes in the lowest gap that holds it.
  int64_t placeInOrder(std::span<Allocation> temporaries) const {
    Occupancy occupancy(clock + 1);
    int64_t end = floor;
    for (auto& [buffer, life, offset] : temporaries) {
      offset = floor + occupancy.takeLowest(life.bytes, life.first, life.last);
      end = std::max(end, offset + life.bytes);
    }
    return end;
  }

  AffineExpr locate(Value value) {
    const Value root = rootOf(value);
    const Buffer& buffer = buffers.of(root);
    const int64_t bytes = typeOf(root).getBytes();
    AffineExpr place = buffer.owner
                           ? locate(buffer.owner)
                           : getAffineConstantExpr(offsets.lookup(&buffer), value.getContext());
    if (buffer.index) place = place + buffer.index * bytes;
    return place +
           (buffer.slotsAhead * bytes + startInRoot(value) * typeOf(value).getElementBytes());
  }

  void record(int64_t bytes, ArrayRef<Allocation> allocations) {
    mlir::Builder b(function.getContext());
    auto places = [&](ValueRange values) {
      return b.getArrayAttr(llvm::map_to_vector(values, [&](Value value) -> Attribute {
        const AffineExpr place = locate(value);
        return AffineMapAttr::get(
            AffineMap::inferFromExprList({ArrayRef(place)}, b.getContext())[0]);
      }));
    };
    function.walk([&](Operation* op) {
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
    function.setArenaBytes(bytes);
  }

  FunctionOp function;
  const SymbolTable& symbols;
  Buffers buffers;
  BufferKinds kinds;
  int64_t& floor;
  int64_t clock = 0;
  DenseMap<Operation*, std::pair<int64_t, int64_t>> spans;
  DenseMap<const Buffer*, int64_t> offsets;
};

struct PlanArenaPass : impl::PlanArenaBase<PlanArenaPass> {
  void runOnOperation() override {
    ProgramOp program = getOperation();
    int64_t floor = kArenaAlignment;
    for (VariableOp variable : program.getOps<VariableOp>()) {
      if (static_cast<double>(floor) + sizeOf(variable.getType()) > kMaxBytes) {
        (void)refuseSize(program);
        return signalPassFailure();
      }
      variable.setOffset(floor);
      floor += aligned(variable.getType().getBytes());
    }
    const SymbolTable symbols(program);
    for (const FunctionOp function : program.getOps<FunctionOp>()) {
      if (failed(ArenaPlanner(function, symbols, floor).run())) return signalPassFailure();
    }
  }
};

}  // namespace

AffineExpr placeOf(Value value) {
  const auto result = dyn_cast<OpResult>(value);
  const Attribute place =
      result ? result.getOwner()->getAttrOfType<ArrayAttr>(kPlaces)[result.getResultNumber()]
             : value.getParentBlock()->getParentOp()->getAttrOfType<ArrayAttr>(
                   kArgumentPlaces)[cast<BlockArgument>(value).getArgNumber()];
  return cast<AffineMapAttr>(place).getValue().getResult(0);
}

int64_t alignmentOf(Value value) {
  return std::gcd(kArenaAlignment, placeOf(value).getLargestKnownDivisor());
}

bool hasBuffer(Value value) {
  return !typeOf(value).isToken() &&
         !isa_and_present<ScalarOp, spmd::CoordinateOp>(rootOf(value).getDefiningOp());
}

std::vector<PlacedBuffer> placedBuffers(FunctionOp function) {
  std::vector<PlacedBuffer> placed;
  int64_t steps = 0;
  function.getBody()->walk([&](Operation* op) {
    ++steps;
    const auto lives = op->getAttrOfType<ArrayAttr>(kLives);
    if (!lives) return;
    for (const DenseI64ArrayAttr life : lives.getAsRange<DenseI64ArrayAttr>()) {
      placed.push_back(
          {static_cast<BufferKind>(life[1]), life[2], life[3], life[4], op->getResult(life[0])});
    }
  });
  DenseSet<StringRef> read;
  for (ReadOp op : function.getOps<ReadOp>()) read.insert(op.getName());
  for (VariableOp variable : function.getProgram().getOps<VariableOp>()) {
    if (read.contains(variable.getSymName())) continue;
    placed.push_back(
        {kindOf(variable), aligned(variable.getType().getBytes()), 0, steps, nullptr, variable});
  }
  return placed;
}

int64_t arenaBytes(ProgramOp program) {
  int64_t bytes = 0;
  for (FunctionOp function : program.getOps<FunctionOp>())
    bytes = std::max(bytes, function.getArenaBytesAttr().getInt());
  return bytes;
}

}  // namespace meshc
