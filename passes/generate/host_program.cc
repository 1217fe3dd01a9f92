// Prints the step that each device runs, for either target.

#include "llvm/ADT/TypeSwitch.h"
#include "passes/common/strides.h"
#include "passes/generate/description.h"
#include "passes/generate/labels.h"
#include "passes/generate/pipeline_loop.h"
#include "passes/generate/pointers.h"
#include "passes/schedule/arena.h"

using namespace mlir;
using namespace meshc::named;
using llvm::formatv;

namespace meshc {
namespace {

std::string namedPointers(std::initializer_list<std::pair<StringRef, Value>> fields) {
  SmallVector<std::string> present;
  for (const auto& [name, value] : fields) {
    if (value) present.push_back(formatv(".{0} = {1}", name, pointer(value)));
  }
  return braced(present);
}

/// Where the gradient of `operand` lies in the packed result.
std::string packedPointer(PackedAttentionGradientOp op, Value operand) {
  const int64_t bytes = placeOf(operand)[0] - placeOf(rootOf(operand))[0];
  return formatv("{0} + {1}", pointer(op.getDQkv()), bytes / typeOf(operand).getElementBytes());
}

template <class Op>
std::string attentionInputs(Op op) {
  return namedPointers({{"q", op.getQ()},
                        {"k", op.getK()},
                        {"v", op.getV()},
                        {"mask", op.getMask()},
                        {"bias", op.getBias()},
                        {"random_key", op.getRandomKey()},
                        {"random_rows", op.getRandomRows()},
                        {"query_start", op.getQueryStart()},
                        {"key_start", op.getKeyStart()}});
}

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

class StepPrinter {
 public:
  StepPrinter(ProgramOp program, const CodeTarget& target, Description& description,
              CodeWriter& out)
      : layout(program.parseLayout()),
        kernels(program->getParentOp()),
        target(target),
        description(description),
        out(out) {}

  void print(Block& block) {
    const auto ops = llvm::filter_to_vector(llvm::make_pointer_range(block), [](Operation* op) {
      return !isView(op) && !isa<InputOp, VariableOp, AssignOp, OutputOp>(op);
    });
    printInParts(ops.size(), out, [&](size_t i) { printOp(ops[i]); });
  }

 private:
  void printOp(Operation* op) {
    TypeSwitch<Operation*>(op)
        .Case<loop::LaunchOp, loop::CopyOp, EinsumOp, ScatterOp, AttentionOp, AttentionGradientOp,
              PackedAttentionGradientOp, ScanOp, spmd::StartBucketOp, spmd::WaitOp,
              spmd::GatherAheadOp>([&](auto typed) {
          printLabel(op);
          print(typed);
        })
        .Case([&](spmd::PipelineOp pipeline) {
          printPipelineLoop(pipeline, description, out, [&](Block& task) { print(task); });
        })
        .Default([&](Operation*) {
          if (!spmd::isCollective(op)) return;
          printLabel(op);
          printCollective(op);
        });
  }

  void printLabel(Operation* op) { out.line("device.label({0});", meshc::quoted(labelOf(op))); }

  void print(loop::LaunchOp op) {
    const Grid grid = target.gridOf(kernels.lookup<loop::KernelOp>(op.getKernelAttr().getAttr()));
    const auto buffers = llvm::to_vector(llvm::concat<Value>(op.getInputs(), op.getOutputs()));
    out.line("device.launch({0}, Grid{{{1}, {2}}, {3});", op.getKernel(), grid.count, grid.size,
             pointers(buffers));
  }

  void printCopy(Value from, Value to) {
    out.line("device.copy({0}, {1});", pointers({from, to}), typeOf(to).getBytes());
  }

  void print(loop::CopyOp op) { printCopy(op.getX(), op); }

  void print(EinsumOp op) {
    const ProductForm form(op);
    SmallVector<Value> tensors{form.a->get(), form.b->get(), op.getResult()};
    if (const Value addend = addendOf(op)) {
      if (placeOf(addend) != placeOf(op)) printCopy(addend, op);
    } else if (op.getBias()) {
      tensors.push_back(op.getBias());
    }
    out.line("device.product({0}, {1});", description.product(op), pointers(tensors));
  }

  void print(ScatterOp op) {
    const auto [groups, tokens, width, rows] = ScatterForm(op);
    out.line("device.scatter({{.groups = {0}, .tokens = {1}, .rows = {2}, .width = {3}}, {4});",
             numElements(groups), numElements(tokens), rows.size, numElements(width),
             pointers({op.getIds(), op.getUpdates(), op.getResult()}));
  }

  template <class Op>
  void openAttention(Op op, StringRef function) {
    const auto [shape, kind] = description.attention(op);
    out.line("device.{0}({1},", target.attentionCallee(function, kind), shape);
    out.line("    {0},", attentionInputs(op));
  }

  void print(AttentionOp op) {
    openAttention(op, "attention");
    out.line("    {0});", pointers(op.getResults()));
  }

  template <class Op>
  void printGradient(Op op, StringRef q, StringRef k, StringRef v) {
    openAttention(op, "attention_gradient");
    out.line("    {{.lse = {0}, .delta = {1}, .d_out = {2},", pointer(op.getLse()),
             pointer(op.getDelta()), pointer(op.getDOut()));
    out.line("     .d_q = {0}, .d_k = {1}, .d_v = {2}, .d_bias = {3}});", q, k, v,
             op.getDBias() ? pointer(op.getDBias()) : "nullptr");
  }

  void print(AttentionGradientOp op) {
    printGradient(op, pointer(op.getDQ()), pointer(op.getDK()), pointer(op.getDV()));
  }

  void print(PackedAttentionGradientOp op) {
    printGradient(op, packedPointer(op, op.getQ()), packedPointer(op, op.getK()),
                  packedPointer(op, op.getV()));
  }

  void print(spmd::StartBucketOp op) {
    out.open("collectives.sum_bucket({0}, {1}, std::initializer_list<Summand>",
             description.group(spmd::axesOf(op)), runtimeType(op.getResult(0)));
    for (const Value tensor : op.getResults()) {
      out.line("{{{0}, {1}},", pointer(tensor), typeOf(tensor).getNumElements());
    }
    out.close("});");
  }

  void print(spmd::WaitOp) { out.write("collectives.wait();"); }

  void print(ScanOp op) {
    if (op.getReverse()) {
      out.open("for (int64_t layer = {0}; layer >= 0; --layer)", op.getSize() - 1);
    } else {
      out.open("for (int64_t layer = 0; layer < {0}; ++layer)", op.getSize());
    }
    print(*op.getBody());
    out.close();
  }

  void print(spmd::GatherAheadOp op) {
    auto scan = cast<ScanOp>(op->getParentOp());
    auto startIf = [&](StringRef comparison, bool isLastOfStack, StringRef layer) {
      out.open("if (layer {0} {1})", comparison, isLastOfStack ? scan.getSize() - 1 : 0);
      printInParts(op.getNumResults(), out, [&](size_t i) {
        const Value slice = op.getOperand(i), result = op.getResult(i);
        out.line("collectives.all_gather({0}, {1}, {2}, {3}, {4});",
                 description.group(spmd::axesOf(op)), runtimeType(slice), pointerAt(slice, layer),
                 pointerAt(result, layer), typeOf(slice).getNumElements());
      });
      out.close();
    };
    startIf("==", scan.getReverse(), "layer");
    out.write("collectives.wait();");
    startIf("!=", !scan.getReverse(), scan.getReverse() ? "(layer - 1)" : "(layer + 1)");
  }

  void printCollective(Operation* op) {
    const Axes axes = spmd::axesOf(op);
    const size_t group = description.group(axes);
    const int64_t ways = layout.ways(axes);
    const NamedType sent = typeOf(op->getOperand(0));
    SmallVector<std::string> arguments{std::to_string(group), runtimeType(op->getOperand(0))};
    if (auto reduce = dyn_cast<spmd::AllReduceOp>(op)) {
      arguments.push_back("Reduction::" + stringifyReduction(reduce.getReduction()).str());
    }
    arguments.push_back(pointers({op->getOperand(0), op->getResult(0)}));
    const bool sendsBlocks = isa<spmd::ReduceScatterOp, spmd::AllToAllOp>(op);
    arguments.push_back(std::to_string(sent.getNumElements() / (sendsBlocks ? ways : 1)));
    if (auto permute = dyn_cast<spmd::PermuteOp>(op)) {
      const std::string own = formatv("device.index({0})", group);
      for (const int64_t shift : {ways - permute.getShift(), permute.getShift()}) {
        arguments.push_back(
            permute.getTranspose()
                ? formatv("{0} % {1} * {1} + {0} / {1}", own, layout.mesh[axes[0]].size).str()
                : formatv("({0} + {1}) % {2}", own, shift, ways).str());
      }
    }
    out.line("collectives.{0}({1});", op->getName().stripDialect(), llvm::join(arguments, ", "));
    out.write("collectives.wait();");
  }

  const Layout layout;
  SymbolTable kernels;
  const CodeTarget& target;
  Description& description;
  CodeWriter& out;
};

}  // namespace

std::string printProgram(ModuleOp module, const CodeTarget& target) {
  ProgramOp program = programOf(module);
  CodeWriter out;
  out.write(commentSafe(formatv(R"({0} from {1}, for the mesh "{2}" and the layout "{3}".)",
                                kGeneratedMark, program.getModel(), program.getMesh(),
                                program.getLayout())
                            .str()));
  out.write("// Every device runs this program on its own slices.");
  out.write("");
  out.write(R"(#include "runtime/engine/program_table.h")");
  const bool trains = functionName(program) == "step";
  out.line(R"(#include "runtime/{0}.h")", trains ? "training/train" : "prediction/predict");
  target.printPrelude(module, out);
  out.line("static_assert(sizeof(StepScalars) <= {0}, \"the first buffer follows the scalars\");",
           kArenaAlignment);
  out.write("");

  Description description;
  SmallVector<std::string> functions;
  for (ProgramOp each : module.getOps<ProgramOp>()) {
    out.open("static void {0}(Worker& device, [[maybe_unused]] Collectives& collectives)",
             functionName(each));
    // Qualified, because the runtime has a `predict` too.
    functions.push_back("::" + functionName(each).str());
    StepPrinter(each, target, description, out).print(*each.getBody());
    out.close();
    out.write("");
  }
  description.print(module, target, out);
  out.write("");
  out.open("int main(int argc, char** argv)");
  out.write("const Program& program = described(describe);");
  target.printMachine(functions, description.kindsOfAttention(), out);
  out.line("return {0}(program, machine, argc, argv);", trains ? "train" : "predict");
  out.close();
  return out.text;
}

}  // namespace meshc
