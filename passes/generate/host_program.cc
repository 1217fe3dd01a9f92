// Prints the functions that each device runs, for either target.

#include "ir/layout/syntax.h"
#include "ir/named/strides.h"
#include "llvm/ADT/TypeSwitch.h"
#include "passes/generate/description.h"
#include "passes/generate/exchanges.h"
#include "passes/generate/labels.h"
#include "passes/generate/library_calls.h"
#include "passes/generate/pipeline_loop.h"
#include "passes/generate/pointers.h"
#include "passes/schedule/arena.h"
#include "passes/schedule/loop_indices.h"

using namespace mlir;
using namespace meshc::named;
using llvm::formatv;

namespace meshc {
namespace {

/// A C++ compiler takes quadratic time over one long function, so a long list of statements is cut
/// into lambdas that are called on the spot.
void printInParts(size_t count, CodeWriter& out, function_ref<void(size_t)> printOne) {
  constexpr size_t kMostInOnePiece = 512, kPartSize = 128;
  for (const size_t i : llvm::seq(count)) {
    if (count > kMostInOnePiece && i % kPartSize == 0) out.open("[&]");
    printOne(i);
    if (count > kMostInOnePiece && ((i + 1) % kPartSize == 0 || i + 1 == count)) out.close("}();");
  }
}

/// Whether `op` only says where values lie.
bool needsNoCode(Operation* op) {
  return isView(op) || op->hasTrait<OpTrait::IsTerminator>() ||
         isa<InputOp, ReadOp, ScalarOp, ScratchOp, AssignOp, OutputOp, spmd::CoordinateOp>(op);
}

/// The runtime's folder for this kind of executable, and the function there that is its `main`.
std::pair<StringRef, StringRef> clientOf(ProgramOp program) {
  if (program.getDecoding()) return {"generation", "generate"};
  if (program.getMainFunction().getSymName() == "step") return {"training", "train"};
  return {"prediction", "predict"};
}

class FunctionPrinter {
 public:
  FunctionPrinter(ProgramOp program, const CodeTarget& target, Description& description,
                  CodeWriter& out)
      : exchanges(layoutOf(program), description, out),
        symbols(program),
        target(target),
        description(description),
        out(out) {}

  void print(Block& block) {
    const auto ops =
        llvm::filter_to_vector(llvm::make_pointer_range(block), std::not_fn(needsNoCode));
    printInParts(ops.size(), out, [&](size_t i) { printOp(ops[i]); });
  }

 private:
  void printOp(Operation* op) {
    TypeSwitch<Operation*>(op)
        .Case<loop::LaunchOp, loop::CopyOp, LibraryCall, ScanOp, spmd::StartOp>([&](auto typed) {
          printLabel(op);
          print(typed);
        })
        .Case([&](spmd::WaitOp wait) { print(wait); })
        .Case([&](spmd::PipelineOp pipeline) {
          printPipelineLoop(pipeline, description, out, [&](Block& task) { print(task); });
        })
        .Default([](Operation* unknown) {
          throw std::logic_error(formatv("no device can run '{0}', from {1}", unknown->getName(),
                                         modelLine(unknown->getLoc())));
        });
  }

  void printLabel(Operation* op) {
    out.line("device.label({0});", meshc::quoted(labelOf(op, symbols)));
  }

  void print(loop::LaunchOp op) {
    const Grid grid = target.gridOf(symbols.lookup<loop::KernelOp>(op.getKernelAttr().getAttr()));
    const auto buffers = llvm::to_vector(llvm::concat<Value>(op.getInputs(), op.getOutputs()));
    out.line("device.launch({0}, Grid{{{1}, {2}}, {3});", op.getKernel(), grid.count, grid.size,
             pointers(buffers));
  }

  void printCopy(Value from, Value to) {
    out.line("device.copy({0}, {1});", pointers({from, to}), typeOf(to).getBytes());
  }

  void print(loop::CopyOp op) { printCopy(op.getX(), op); }

  void print(LibraryCall op) {
    const OpOperand* total = op.getAccumulator();
    if (total != nullptr && placeOf(total->get()) != placeOf(op->getResult(0)))
      printCopy(total->get(), op->getResult(0));
    printLibraryCall(op.getCall(alignmentOf), target, description, out);
  }

  void print(ScanOp op) {
    const std::string index = indexNames(op.getBody()).back();
    if (op.getReverse()) {
      out.open("for (int64_t {0} = {1}; {0} >= 0; --{0})", index, lastTurnOf(op));
    } else {
      out.open("for (int64_t {0} = 0; {0} < {1}; ++{0})", index, turnsOf(op));
    }
    print(*op.getBody());
    out.close();
    if (!op.getUnpadded()) return;
    // What moves on by a slot with each layer is expected in the last.
    for (const auto [carried, result] : llvm::zip(op.getCarried(), op.getResults())) {
      if (placeOf(carried) == placeOf(result)) continue;
      out.open("if (const int64_t {0} = {1}; {0} < {2})", index, turnsOf(op), op.getSize());
      printCopy(carried, result);
      out.close();
    }
  }

  void print(spmd::StartOp op) { exchanges.print(op); }

  void print(spmd::WaitOp op) {
    // A trace counts an immediate wait as part of its exchange.
    auto before = dyn_cast_if_present<spmd::StartOp>(op->getPrevNode());
    if (!before || before.getBucket() || before.getWait() != op) printLabel(op);
    exchanges.print(op);
  }

  ExchangePrinter exchanges;
  const SymbolTable symbols;
  const CodeTarget& target;
  Description& description;
  CodeWriter& out;
};

}  // namespace

std::string printProgram(ModuleOp module, const CodeTarget& target, Linkage linkage) {
  ProgramOp program = programOf(module);
  const Layout layout = layoutOf(program);
  CodeWriter out;
  out.write(commentSafe(formatv(R"({0} from {1}, for the mesh "{2}" and the layout "{3}".)",
                                kGeneratedMark, program.getModel(), printExtents(layout.mesh),
                                printRules(layout.rules))
                            .str()));
  out.write("// Every device runs this program on its own slices.");
  out.write("");
  out.write(R"(#include "runtime/engine/program_table.h")");
  const auto [folder, client] = clientOf(program);
  out.line(R"(#include "runtime/{0}.h")",
           linkage == Linkage::library ? "library/compiled_model" : (folder + "/" + client).str());
  target.printPrelude(module, out);
  out.line("static_assert(sizeof(StepScalars) <= {0}, \"the first buffer follows the scalars\");",
           kArenaAlignment);
  out.write("");

  Description description;
  SmallVector<std::string> functions;
  FunctionPrinter printer(program, target, description, out);
  for (FunctionOp function : program.getOps<FunctionOp>()) {
    out.open("static void {0}(Worker& device, [[maybe_unused]] Collectives& collectives)",
             function.getSymName());
    // Qualified, because the runtime has a `predict` too.
    functions.push_back("::" + function.getSymName().str());
    printer.print(*function.getBody());
    out.write("collectives.wait();");
    out.close();
    out.write("");
  }
  description.print(module, target, out);
  out.write("");
  if (linkage == Linkage::library) {
    out.write("const Program& meshc::runtime::compiled_program() { return described(describe); }");
    out.write("");
    out.open("std::unique_ptr<Target> meshc::runtime::compiled_target()");
    target.printMachine(functions, description.selfChecks.getArrayRef(), out);
    out.write("return machine;");
  } else {
    out.open("int main(int argc, char** argv)");
    out.write("const Program& program = described(describe);");
    target.printMachine(functions, description.selfChecks.getArrayRef(), out);
    out.line("return {0}(program, *machine, argc, argv);", client);
  }
  out.close();
  return out.text;
}

}  // namespace meshc
