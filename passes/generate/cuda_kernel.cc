// A value varies if it differs between a thread's lanes. Each run of ops between sweeps is printed
// as what does not vary, then loads of whole packs, a loop over the lanes, and stores of packs.

#include "passes/generate/cuda_kernel.h"

#include "ir/named/strides.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "passes/generate/cuda_expressions.h"
#include "passes/generate/cuda_tiling.h"
#include "passes/schedule/arena.h"

using namespace mlir;
using namespace meshc::named;
using llvm::formatv;

namespace meshc {
namespace {

/// A thread adds more terms than this as doubles, or the sum would depend on the layout.
constexpr int64_t kMaxFloatTerms = 256;
constexpr int64_t kMaxUnrolledTurns = 4;
/// An `int` holds any index below this, even a turn past the end.
constexpr int64_t kSmallIndices = int64_t{1} << 30;

StringRef combinerOf(Reduction reduction) {
  static constexpr StringRef kNames[] = {"Sum()", "Max()", "Min()"};
  return kNames[static_cast<size_t>(reduction)];
}

/// What holds for a kernel's buffers in every launch.
struct BufferFacts {
  BufferFacts(loop::KernelOp kernel, ArrayRef<loop::LaunchOp> launches)
      : alignment(kernel.getBuffers().size(), kArenaAlignment), isAliased(alignment.size()) {
    for (loop::LaunchOp launch : launches) {
      const auto tensors =
          llvm::to_vector(llvm::concat<Value>(launch.getInputs(), launch.getOutputs()));
      const auto places = llvm::map_to_vector(tensors, placeOf);
      for (const auto [i, tensor] : llvm::enumerate(tensors)) {
        alignment[i] = std::min(alignment[i], alignmentOf(tensor));
        if (llvm::count(places, places[i]) > 1 && i >= kernel.getInputs()) {
          for (const auto [j, other] : llvm::enumerate(places)) isAliased[j] |= other == places[i];
        }
        largest = std::max(largest, typeOf(rootOf(tensor)).getNumElements());
      }
    }
  }

  SmallVector<int64_t> alignment;
  SmallVector<bool> isAliased;
  int64_t largest = 0;
};

class KernelPrinter {
 public:
  KernelPrinter(loop::KernelOp kernel, ArrayRef<loop::LaunchOp> launches, CodeWriter& out)
      : kernel(kernel),
        facts(kernel, launches),
        tiling(kernel),
        out(out),
        columns(llvm::product_of(kernel.getColumns())) {}

  void run() {
    out.line("// {0}", commentSafe(modelLine(kernel.getLoc())));
    // Left to itself, ptxas spills a long loop of partial sums to fit a fourth block on an SM.
    const bool isLongSum =
        kernel.dividesColumns() && turns() > kMaxUnrolledTurns && tiling.threads() <= 256;
    out.open("__global__ void __launch_bounds__({0}{1}) {2}({3})", tiling.threads(),
             isLongSum ? ", 2" : "", kernel.getSymName(),
             commaSeparated(kernel.getBuffers(),
                            [&](BlockArgument buffer) { return parameter(buffer); }));
    const int64_t positions = llvm::product_of(kernel.getRows()) * columns;
    out.line("using Index = {0};",
             std::max(positions, facts.largest) < kSmallIndices ? "int" : "int64_t");
    findTask();
    if (kernel.dividesRows()) {
      printPartOfRows();
    } else {
      out.line("[[maybe_unused]] const Index row = {0} * {1};",
               hasIdlers() ? formatv("(active ? task : {0})", tiling.tasks - 1).str() : "task",
               kernel.getColumnLanes() ? 1 : tiling.lanes);
      printRow();
    }
    out.close();
    out.write("");
  }

 private:
  std::string parameter(BlockArgument buffer) {
    const unsigned i = buffer.getArgNumber();
    names[buffer] = bufferName(kernel, i);
    return bufferParameter(kernel, buffer, /*isRestricted=*/!facts.isAliased[i]);
  }

  /// Threads past the last task leave, unless their block has barriers to pass.
  bool hasIdlers() {
    return !kernel.getColumnLanes() && tiling.teamSize > 1 &&
           tiling.tasks % tiling.teamsPerBlock != 0;
  }

  void findTask() {
    const bool alongRow = kernel.getColumnLanes();
    const int64_t period = alongRow ? tiling.teamSize : tiling.teamsPerBlock;
    if (!kernel.getOps<loop::SweepOp>().empty()) {
      out.line("const int member = threadIdx.x {0} {1};", alongRow ? '%' : '/', period);
    }
    out.line("const Index task = Index(blockIdx.x) * {0} + threadIdx.x {1} {2};",
             tiling.teamsPerBlock, alongRow ? '/' : '%', period);
    if (hasIdlers()) {
      out.line("const bool active = task < {0};", tiling.tasks);
    } else if (tiling.tasks % tiling.teamsPerBlock != 0) {
      out.line("if (task >= {0}) return;", tiling.tasks);
    }
  }

  void printRow() {
    nameIndices("row", kernel.getRowIndices(), kernel.getRows(), !kernel.getColumnLanes());
    print(*kernel.getBody());
  }

  /// A thread meets the same columns in every row, so it keeps their sums in registers.
  void printPartOfRows() {
    kernel.walk([&](loop::AccumulateOp op) {
      out.line("{0} {1}[{2}] = {{};", packType(op.getValue().getType()), sums[op] = fresh("sums"),
               turns());
    });
    out.open("for (Index row = task; row < {0}; row += {1})", llvm::product_of(kernel.getRows()),
             tiling.tasks);
    printRow();
    out.close();
    openTurns();
    for (auto& [op, sum] : sums) {
      out.line("store(&{0}[task * {1} + column], {2}[turn]);", names.at(op.getBuffer()), columns,
               sum);
    }
    out.close();
  }

  void nameIndices(StringRef flat, ValueRange indices, ArrayRef<int64_t> sizes, bool hasLanes) {
    for (const auto [i, index] : llvm::enumerate(indices)) {
      std::string part = flat.str();
      if (i + 1 != sizes.size())
        part += formatv(" / {0}", llvm::product_of(sizes.drop_front(i + 1)));
      if (i != 0) part += formatv(" % {0}", sizes[i]);
      if (sizes.size() == 1 || index.use_empty()) {
        names[index] = part;
      } else {
        out.line("const Index {0} = {1};", names[index] = formatv("{0}{1}", flat, i), part);
      }
    }
    if (!hasLanes) return;
    laneIndex = indices.back();
    firstLane = names[laneIndex];
    names[laneIndex] = "(" + firstLane + " + i)";
    varying.insert(laneIndex);
  }

  void print(Block& block) {
    SmallVector<Operation*> ops;
    loop::SweepOp lastSweep;
    for (Operation& op : block) {
      if (auto sweep = dyn_cast<loop::SweepOp>(op)) {
        printRun(std::exchange(ops, {}));
        print(lastSweep = sweep);
      } else if (!isOpTriviallyDead(&op)) {
        ops.push_back(&op);
      }
    }
    if (lastSweep && tiling.teamSize > 1 && !ops.empty()) {
      // A result may replace a value that the whole team reads. A reduction has its own barriers.
      if (!kernel.getColumnLanes() && lastSweep.getNumResults() == 0) out.write("__syncthreads();");
      out.line("if (member != 0{0}) {1};", hasIdlers() ? " || !active" : "",
               kernel.dividesRows() ? "continue" : "return");
    }
    printRun(ops);
  }

  void printRun(ArrayRef<Operation*> ops) {
    SmallVector<Operation*> perLane;
    SmallVector<std::string> packedStores;
    for (Operation* op : ops) {
      const bool varies =
          llvm::any_of(op->getOperands(), [&](Value x) { return varying.contains(x); });
      if (varies) varying.insert_range(op->getResults());
      auto load = dyn_cast<loop::LoadOp>(op);
      auto store = dyn_cast<loop::StoreOp>(op);
      if (auto constant = dyn_cast<arith::ConstantOp>(op)) {
        names[constant] = cudaLiteral(constant.getValue());
      } else if (load && isPacked(load, load.getOffset()) &&
                 !varying.contains(load.getCondition())) {
        loadPack(load);
      } else if (store && isPacked(store, 0)) {
        const std::string& pack = packs[op] = fresh("p");
        out.line("{0} {1};", packType(store.getValue().getType()), pack);
        packedStores.push_back(formatv("store({0}, {1});", address(store, 0), pack));
        perLane.push_back(op);
      } else if (varies ||
                 (isa<loop::YieldOp, loop::AccumulateOp>(op) && op->getNumOperands() != 0)) {
        perLane.push_back(op);
      } else {
        printScalar(op);
      }
    }
    printLanes(perLane);
    for (const std::string& store : packedStores) out.write(store);
  }

  void printLanes(ArrayRef<Operation*> ops) {
    if (ops.empty()) return;
    const llvm::SmallPtrSet<Operation*, 32> inside(ops.begin(), ops.end());
    for (Operation* op : ops) {
      if (llvm::all_of(op->getUsers(), [&](Operation* user) {
            return inside.contains(user) || isOpTriviallyDead(user);
          }))
        continue;
      declareLanes(op->getResult(0));
    }
    openLanes();
    for (Operation* op : ops) printScalar(op);
    out.close();
  }

  void openLanes() {
    out.write("#pragma unroll");
    out.open("for (int i = 0; i < {0}; ++i)", tiling.lanes);
  }

  std::string declareLanes(Value value) {
    std::string array = fresh("t");
    out.line("{0} {1}[{2}];", cudaType(value.getType()), array, tiling.lanes);
    names[value] = array + "[i]";
    return array;
  }

  void printScalar(Operation* op) {
    if (auto store = dyn_cast<loop::StoreOp>(op)) {
      out.line("{0} = {1};", packs.contains(op) ? packs[op] + ".lane[i]" : element(store, 0),
               names.at(store.getValue()));
    } else if (auto load = dyn_cast<loop::LoadOp>(op)) {
      define(load, guarded(load, element(load, load.getOffset()), typeName(load.getType())));
    } else if (auto sum = dyn_cast<loop::AccumulateOp>(op)) {
      out.line("{0}[turn].lane[i] += {1};", sums[sum], names.at(sum.getValue()));
    } else if (isa<loop::YieldOp>(op)) {
      auto sweep = cast<loop::SweepOp>(op->getParentOp());
      for (const auto [i, term] : llvm::enumerate(op->getOperands())) {
        const Reduction reduction = sweep.getReduction(i);
        out.write(formatv(false,
                          reduction == Reduction::sum ? "{0} += {1};" : "{0} = {2}({0}, {1});",
                          totals[i], names.at(term), combinerOf(reduction))
                      .str());
      }
    } else {
      define(op->getResult(0),
             cudaExpression(
                 op, llvm::map_to_vector(op->getOperands(), [&](Value x) { return names.at(x); })));
    }
  }

  void define(Value value, const std::string& initial) {
    if (names.contains(value)) return out.line("{0} = {1};", names[value], initial);
    out.line("const {0} {1} = {2};", cudaType(value.getType()), names[value] = fresh("t"), initial);
  }

  /// The columns that a thread takes in one turn, and that all threads of a row take.
  int64_t width() { return kernel.getColumnLanes() ? tiling.lanes : 1; }
  int64_t step() {
    return tiling.teamSize * (kernel.dividesColumns() ? kernel.getRows().front() : width());
  }
  int64_t turns() { return llvm::divideCeilSigned(columns, step()); }

  void openTurns() {
    // Registers have no index, so a loop that picks among them is unrolled whole.
    out.line("#pragma unroll {0}",
             turns() <= kMaxUnrolledTurns || kernel.dividesRows() ? turns() : 2);
    out.open("for (Index turn = 0; turn < {0}; ++turn)",
             hasIdlers() ? formatv("(active ? {0} : 0)", turns()).str() : std::to_string(turns()));
    const std::string first = kernel.dividesColumns()
                                  ? formatv("member * {0} + {1}", kernel.getRows().front(),
                                            names.at(kernel.getRowIndices().front()))
                                        .str()
                                  : formatv("member * {0}", width()).str();
    out.line("[[maybe_unused]] const Index column = turn * {0} + {1};", step(), first);
    if (columns % step() != 0) out.line("if (column >= {0}) break;", columns);
  }

  void print(loop::SweepOp sweep) {
    declareTotals(sweep, turns() * width());
    openTurns();
    nameIndices("column", sweep.getBody()->getArguments(), kernel.getColumns(),
                kernel.getColumnLanes());
    print(*sweep.getBody());
    out.close();
    for (const OpResult result : sweep.getResults()) combineTotals(sweep, result);
  }

  void declareTotals(loop::SweepOp sweep, int64_t terms) {
    totals.clear();
    for (const auto [i, type] : llvm::enumerate(sweep.getResultTypes())) {
      const Reduction reduction = sweep.getReduction(i);
      const double identity = identityOf(reduction, type);
      const std::string start =
          type.isF32() ? floatLiteral(identity) : cudaLiteral(IntegerAttr::get(type, identity));
      const bool isLongSum = type.isF32() && reduction == Reduction::sum && terms > kMaxFloatTerms;
      const StringRef total = isLongSum ? "double" : typeName(type);
      std::string& name = totals.emplace_back(fresh("total"));
      if (kernel.getColumnLanes()) {
        out.line("{0} {1} = {2};", total, name, start);
      } else {
        out.line("{0} {1}[] = {2};", total, name, braced(std::vector(tiling.lanes, start)));
        name += "[i]";
      }
    }
  }

  void combineTotals(loop::SweepOp sweep, OpResult result) {
    const std::string& total = totals[result.getResultNumber()];
    const StringRef combiner = combinerOf(sweep.getReduction(result.getResultNumber()));
    if (kernel.getColumnLanes()) {
      return define(result, formatv("{0}_reduce<{1}, {2}>({3}, {4})",
                                    tiling.teamSize > kWarp ? "block" : "warp", tiling.teamSize,
                                    typeName(result.getType()), total, combiner));
    }
    varying.insert(result);
    const std::string array = declareLanes(result);
    openLanes();
    define(result, total);
    out.close();
    if (tiling.teamSize == 1) return;
    out.line("strided_reduce<{0}, {1}>({2}, {3});", tiling.threads(), tiling.teamsPerBlock, array,
             combiner);
  }

  /// Whether the lanes' entries are neighbours that start at an aligned address.
  template <class AccessOp>
  bool isPacked(AccessOp op, int64_t offset) {
    if (tiling.lanes == 1 || !llvm::is_contained(op.getIndices(), laneIndex)) return false;
    const int64_t bytes = op.getBuffer().getType().getElementTypeBitWidth() / 8;
    const int64_t needed = std::min(bytes * tiling.lanes, kWidestAccess);
    for (const auto [index, stride] : llvm::zip(op.getIndices(), op.getStrides())) {
      if (index == laneIndex ? stride != 1
                             : varying.contains(index) || stride * bytes % needed != 0)
        return false;
    }
    const unsigned buffer = cast<BlockArgument>(op.getBuffer()).getArgNumber();
    return offset * bytes % needed == 0 && facts.alignment[buffer] % needed == 0;
  }

  void loadPack(loop::LoadOp op) {
    const std::string pack = fresh("p"),
                      read = formatv("load<{0}>({1})", tiling.lanes, address(op, op.getOffset()));
    out.line("const auto {0} = {1};", pack, guarded(op, read, packType(op.getType())));
    names[op] = pack + ".lane[i]";
  }

  std::string guarded(loop::LoadOp op, const std::string& read, StringRef type) {
    if (!op.getCondition()) return read;
    return formatv("{0} ? {1} : {2}{{}", names.at(op.getCondition()), read, type);
  }

  /// Of the first lane.
  template <class AccessOp>
  std::string address(AccessOp op, int64_t offset) {
    return "&" + element(op, offset, firstLane);
  }

  template <class AccessOp>
  std::string element(AccessOp op, int64_t offset, const std::string& lane = "") {
    SmallVector<std::string> terms;
    for (const auto [index, stride] : llvm::zip(op.getIndices(), op.getStrides())) {
      const std::string& name = index == laneIndex && !lane.empty() ? lane : names.at(index);
      terms.push_back(stride == 1 ? name : formatv("{0} * {1}", name, stride).str());
    }
    return formatv("{0}[{1}{2}]", names.at(op.getBuffer()),
                   terms.empty() ? "0" : llvm::join(terms, " + "),
                   offset == 0 ? "" : formatv(" - {0}", -offset).str());
  }

  std::string packType(Type type) const {
    return formatv("Pack<{0}, {1}>", typeName(type), tiling.lanes);
  }
  std::string fresh(StringRef stem) { return formatv("{0}{1}", stem, temporaries++); }

  loop::KernelOp kernel;
  BufferFacts facts;
  CudaTiling tiling;
  CodeWriter& out;
  int64_t columns;
  DenseMap<Value, std::string> names;
  DenseSet<Value> varying;
  /// The index that the lanes spread over, and its value in the first lane.
  Value laneIndex;
  std::string firstLane;
  /// The pack that a store fills, and the current sweep's running totals.
  DenseMap<Operation*, std::string> packs;
  SmallVector<std::string> totals;
  llvm::MapVector<loop::AccumulateOp, std::string> sums;
  int temporaries = 0;
};

}  // namespace

void printCudaKernel(loop::KernelOp kernel, ArrayRef<loop::LaunchOp> launches, CodeWriter& out) {
  KernelPrinter(kernel, launches, out).run();
}

}  // namespace meshc
