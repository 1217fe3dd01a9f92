#include "passes/generate/cuda_target.h"

#include "llvm/ADT/TypeSwitch.h"
#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using llvm::formatv;

namespace meshc {
namespace {

constexpr int64_t kWarp = 32, kMaxThreads = 256, kColumnsPerThread = 4, kMaxBlocks = INT32_MAX;
/// A thread adds more terms than this as doubles, or the sum would depend on the layout.
constexpr int64_t kMaxFloatTerms = 256;

/// A product is spelled so that nvcc cannot fuse it into an addition. Otherwise a value that two
/// kernels compute could differ between them, and `x == max(x)` could hold nowhere.
const llvm::StringMap<const char*>& expressionForms() {
  static const llvm::StringMap<const char*> forms{
      {"arith.addf", "{0} + {1}"},           {"arith.addi", "{0} + {1}"},
      {"arith.subf", "{0} - {1}"},           {"arith.subi", "{0} - {1}"},
      {"arith.mulf", "__fmul_rn({0}, {1})"}, {"arith.muli", "{0} * {1}"},
      {"arith.divf", "{0} / {1}"},           {"arith.divsi", "{0} / {1}"},
      {"arith.andi", "{0} & {1}"},           {"arith.ori", "{0} | {1}"},
      {"arith.xori", "{0} ^ {1}"},           {"arith.negf", "-({0})"},
      {"arith.maximumf", "Max()({0}, {1})"}, {"arith.maxsi", "Max()({0}, {1})"},
      {"arith.minimumf", "Min()({0}, {1})"}, {"arith.minsi", "Min()({0}, {1})"},
      {"arith.select", "{0} ? {1} : {2}"},   {"math.absf", "fabsf({0})"},
      {"math.powf", "powf({0}, {1})"}};
  return forms;
}

StringRef comparisonOperator(StringRef predicate) {
  return llvm::StringSwitch<StringRef>(predicate.take_back(2))
      .Case("eq", "==")
      .Case("ne", "!=")
      .Case("lt", "<")
      .Case("le", "<=")
      .Case("gt", ">")
      .Default(">=");
}

std::string literal(Attribute value) {
  if (auto number = dyn_cast<FloatAttr>(value))
    return floatLiteral(number.getValue().convertToFloat());
  if (auto truth = dyn_cast<BoolAttr>(value)) return truth.getValue() ? "true" : "false";
  const int64_t number = cast<IntegerAttr>(value).getInt();
  return number == INT32_MIN ? "INT32_MIN" : std::to_string(number);
}

StringRef combinerOf(named::Reduction reduction) {
  static constexpr StringRef kNames[] = {"Sum()", "Max()", "Min()"};
  return kNames[static_cast<size_t>(reduction)];
}

class KernelPrinter {
 public:
  KernelPrinter(loop::KernelOp kernel, Grid grid, CodeWriter& out)
      : kernel(kernel), grid(grid), out(out) {}

  void run() {
    for (const BlockArgument buffer : kernel.getBuffers()) {
      names[buffer] = bufferName(kernel, buffer.getArgNumber());
    }
    out.line("// {0}", commentSafe(modelLine(kernel.getLoc())));
    out.open("__global__ void __launch_bounds__({0}) {1}({2})", grid.size, kernel.getSymName(),
             bufferParameters(kernel));
    const int64_t rows = llvm::product_of(kernel.getRows());
    if (kernel.getColumnLanes()) {
      out.open("for (int64_t row = blockIdx.x; row < {0}; row += {1})", rows, grid.count);
    } else {
      out.open(
          "for (int64_t row = blockIdx.x * int64_t{{{0}} + threadIdx.x; row < {1}; row += {2})",
          grid.size, rows, grid.count * grid.size);
    }
    nameIndices("row", kernel.getRowIndices(), kernel.getRows());
    print(*kernel.getBody());
    out.close();
    out.close();
    out.write("");
  }

 private:
  void nameIndices(StringRef flat, ValueRange indices, ArrayRef<int64_t> sizes) {
    for (const auto [i, index] : llvm::enumerate(indices)) {
      std::string part = flat.str();
      if (i + 1 != sizes.size())
        part += formatv(" / {0}", llvm::product_of(sizes.drop_front(i + 1)));
      if (i != 0) part += formatv(" % {0}", sizes[i]);
      if (sizes.size() == 1 || index.use_empty()) {
        names[index] = part;
      } else {
        out.line("const int64_t {0} = {1};", names[index] = formatv("{0}{1}", flat, i), part);
      }
    }
  }

  void print(Block& block) {
    for (Operation& op : block) {
      TypeSwitch<Operation*>(&op)
          .Case([&](arith::ConstantOp constant) { names[constant] = literal(constant.getValue()); })
          .Case<loop::SweepOp, loop::StoreOp>([&](auto typed) { print(typed); })
          .Case([](loop::YieldOp) {})
          .Default([&](Operation*) { define(op.getResult(0), expression(&op)); });
    }
  }

  void define(Value value, const std::string& initial) {
    names[value] = formatv("t{0}", temporaries++);
    out.line("const {0} {1} = {2};", typeName(value.getType()), names[value], initial);
  }

  void print(loop::SweepOp sweep) {
    const bool shared = kernel.getColumnLanes();
    const int64_t columns = llvm::product_of(kernel.getColumns()), stride = shared ? grid.size : 1;
    auto accumulatorOf = [&](unsigned i) {
      const bool isLongSum =
          sweep.getReduction(i) == named::Reduction::sum && columns / stride > kMaxFloatTerms;
      return sweep.getType(i).isF32() && isLongSum ? "double" : typeName(sweep.getType(i));
    };
    SmallVector<std::string> totals;
    for (const auto [i, type] : llvm::enumerate(sweep.getResultTypes())) {
      const double identity = named::identityOf(sweep.getReduction(i), type);
      out.line("{0} {1} = {2};", accumulatorOf(i),
               totals.emplace_back(formatv("total{0}", temporaries++)),
               type.isF32() ? floatLiteral(identity) : literal(IntegerAttr::get(type, identity)));
    }
    out.open("for (int64_t column = {0}; column < {1}; column += {2})",
             shared ? "threadIdx.x" : "0", columns, stride);
    nameIndices("column", sweep.getBody()->getArguments(), kernel.getColumns());
    print(*sweep.getBody());
    for (const auto [i, term] : llvm::enumerate(sweep.getBody()->getTerminator()->getOperands())) {
      if (sweep.getReduction(i) == named::Reduction::sum) {
        out.line("{0} += {1};", totals[i], names.at(term));
      } else {
        out.line("{0} = {1}({0}, {2});", totals[i], combinerOf(sweep.getReduction(i)),
                 names.at(term));
      }
    }
    out.close();
    for (const auto [i, result] : llvm::enumerate(sweep.getResults())) {
      define(result, shared ? formatv("block_reduce<{0}, {1}>({2}, {3})", grid.size,
                                      typeName(result.getType()), totals[i],
                                      combinerOf(sweep.getReduction(i)))
                                  .str()
                            : totals[i]);
    }
  }

  void print(loop::StoreOp op) {
    const bool ofBlock = kernel.getColumnLanes() && op->getParentOp() == kernel;
    out.line("{0}{1} = {2};", ofBlock ? "if (threadIdx.x == 0) " : "", element(op, 0),
             names.at(op.getValue()));
  }

  template <class AccessOp>
  std::string element(AccessOp op, int64_t offset) {
    SmallVector<std::string> terms;
    for (const auto [index, stride] : llvm::zip(op.getIndices(), op.getStrides())) {
      terms.push_back(stride == 1 ? names.at(index)
                                  : formatv("{0} * {1}", names.at(index), stride).str());
    }
    return formatv("{0}[{1}{2}]", names.at(op.getBuffer()),
                   terms.empty() ? "0" : llvm::join(terms, " + "),
                   offset == 0 ? "" : formatv(" - {0}", -offset).str());
  }

  std::string expression(Operation* op) {
    auto x =
        llvm::map_to_vector(op->getOperands(), [&](Value operand) { return names.at(operand); });
    x.resize(3);
    auto comparison = [&](auto compare) {
      return formatv("{0} {1} {2}", x[0], comparisonOperator(stringifyEnum(compare.getPredicate())),
                     x[1])
          .str();
    };
    return TypeSwitch<Operation*, std::string>(op)
        .Case([&](loop::LoadOp load) -> std::string {
          const std::string read = element(load, load.getOffset());
          return load.getCondition()
                     ? formatv("{0} ? {1} : 0", names.at(load.getCondition()), read).str()
                     : read;
        })
        .Case([&](loop::RandomOp random) {
          return formatv("random_uniform(random_stream({0}, {1}), {2})", x[0], random.getId(), x[1])
              .str();
        })
        .Case<arith::CmpFOp, arith::CmpIOp>(comparison)
        .Case([&](CastOpInterface) {
          return formatv("static_cast<{0}>({1})", typeName(op->getResult(0).getType()), x[0]).str();
        })
        .Default([&](Operation*) -> std::string {
          const char* form = expressionForms().lookup(op->getName().getStringRef());
          // The rest are functions of `math`, which CUDA names as C does.
          if (form == nullptr) return formatv("{0}f({1})", op->getName().stripDialect(), x[0]);
          return formatv(false, form, x[0], x[1], x[2]);
        });
  }

  loop::KernelOp kernel;
  Grid grid;
  CodeWriter& out;
  DenseMap<Value, std::string> names;
  int temporaries = 0;
};

}  // namespace

CudaTarget::CudaTarget(const std::string& architecture) {
  static constexpr StringRef kKnown[] = {"sm_75", "sm_80",  "sm_86",  "sm_87",  "sm_88",  "sm_89",
                                         "sm_90", "sm_100", "sm_103", "sm_110", "sm_120", "sm_121"};
  arch = architecture.empty() ? "sm_90" : architecture;
  if (!llvm::is_contained(kKnown, arch)) {
    throw std::invalid_argument("--arch for CUDA is one of " + llvm::join(ArrayRef(kKnown), ", "));
  }
}

void CudaTarget::printPrelude(ModuleOp module, CodeWriter& out) const {
  out.write("#include <cmath>\n");
  out.write(R"(#include "kernels/cuda/reduce.cuh")");
  out.write(R"(#include "kernels/random.h")");
  out.write(R"(#include "runtime/cuda/target.cuh")");
  out.write("");
  for (const char* name : {"cuda::block_reduce", "cuda::Max", "cuda::Min", "cuda::Sum",
                           "random_stream", "random_uniform"}) {
    out.line("using meshc::kernels::{0};", name);
  }
  out.write("using namespace meshc::runtime;");
  out.write("using namespace meshc::runtime::cuda;\n");
  for (const auto kernel : module.getOps<loop::KernelOp>())
    KernelPrinter(kernel, gridOf(kernel), out).run();
}

Grid CudaTarget::gridOf(loop::KernelOp kernel) const {
  const int64_t rows = llvm::product_of(kernel.getRows());
  const int64_t busy =
      kernel.getColumnLanes()
          ? llvm::divideCeil(llvm::product_of(kernel.getColumns()), kColumnsPerThread)
          : rows;
  const int64_t threads = std::min<int64_t>(llvm::alignTo(busy, kWarp), kMaxThreads);
  const int64_t blocks = kernel.getColumnLanes() ? rows : llvm::divideCeil(rows, threads);
  return {std::min(blocks, kMaxBlocks), threads};
}

}  // namespace meshc
