// Prints the step that each device runs, for either target.

#include "ir/spmd/ops.h"
#include "llvm/ADT/TypeSwitch.h"
#include "passes/fuse/strides.h"
#include "passes/generate/description.h"
#include "passes/schedule/arena.h"

using namespace mlir;
using namespace meshc::named;
using llvm::formatv;

namespace meshc {
namespace {

std::string loopIndex(size_t depth) {
  return depth == 1 ? "layer" : formatv("layer{0}", depth).str();
}

std::string pointer(Value value) {
  const Value root = rootOf(value);
  if (auto scalar = root.getDefiningOp<ScalarOp>()) {
    return formatv("&device.scalars()->{0}", scalar.getName());
  }
  if (auto coordinate = root.getDefiningOp<spmd::CoordinateOp>()) {
    return formatv("&device.scalars()->coordinate[{0}]", coordinate.getAxis());
  }
  const Place place = placeOf(value);
  std::string offset = std::to_string(place[0]);
  for (size_t depth = 1; depth < place.size(); ++depth) {
    if (place[depth] != 0) offset += formatv(" + {0} * {1}", loopIndex(depth), place[depth]);
  }
  const Type element = elementOf(value);
  return formatv("device.at<{0}>({1})", element.isInteger(1) ? "uint8_t" : typeName(element),
                 offset);
}

std::string pointers(ValueRange values) { return commaSeparated(values, pointer); }

std::string namedPointers(std::initializer_list<std::pair<StringRef, Value>> fields) {
  SmallVector<std::string> present;
  for (const auto& [name, value] : fields) {
    if (value) present.push_back(formatv(".{0} = {1}", name, pointer(value)));
  }
  return braced(present);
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

class StepPrinter {
 public:
  StepPrinter(const Layout& layout, const CodeTarget& target, Description& description,
              CodeWriter& out)
      : layout(layout), target(target), description(description), out(out) {}

  void print(Block& block) {
    for (Operation& op : block) {
      TypeSwitch<Operation*>(&op)
          .Case<loop::LaunchOp, loop::CopyOp, EinsumOp, ScatterOp, AttentionOp, AttentionGradientOp,
                ScanOp>([&](auto typed) {
            printOrigin(&op);
            print(typed);
          })
          .Default([&](Operation*) {
            if (!spmd::isCollective(&op)) return;
            printOrigin(&op);
            printCollective(&op);
          });
    }
  }

 private:
  void printOrigin(Operation* op) {
    std::string shape;
    if (!isa<ScanOp>(op))
      shape = ", giving " + describeShape(toExtents(dimsOf(op->getResults().back())));
    out.line("device.label({0});", meshc::quoted(modelLine(op->getLoc()) + shape));
  }

  void print(loop::LaunchOp op) {
    const Grid grid = target.gridOf(op.lookUpKernel());
    const auto buffers = llvm::to_vector(llvm::concat<Value>(op.getInputs(), op.getOutputs()));
    out.line("device.launch({0}, Grid{{{1}, {2}}, {3});", op.getKernel(), grid.count, grid.size,
             pointers(buffers));
  }

  void print(loop::CopyOp op) {
    out.line("device.copy({0}, {1});", pointers({op.getX(), op.getResult()}),
             op.getType().getBytes());
  }

  void print(EinsumOp op) {
    const ProductForm form(op);
    out.line("device.product({0}, {1});", description.product(op),
             pointers({form.a->get(), form.b->get(), op.getResult()}));
  }

  void print(ScatterOp op) {
    const auto [groups, tokens, width, rows] = ScatterForm(op);
    out.line("device.scatter({{.groups = {0}, .tokens = {1}, .rows = {2}, .width = {3}}, {4});",
             numElements(groups), numElements(tokens), rows.size, numElements(width),
             pointers({op.getIds(), op.getUpdates(), op.getResult()}));
  }

  void print(AttentionOp op) {
    out.line("device.attention({0}, {1},", description.attention(op), attentionInputs(op));
    out.line("    {0});", pointers(op.getResults()));
  }

  void print(AttentionGradientOp op) {
    out.line("device.attention_gradient({0}, {1},", description.attention(op), attentionInputs(op));
    out.line("    {0});", namedPointers({{"lse", op.getLse()},
                                         {"delta", op.getDelta()},
                                         {"d_out", op.getDOut()},
                                         {"d_q", op.getDQ()},
                                         {"d_k", op.getDK()},
                                         {"d_v", op.getDV()},
                                         {"d_bias", op.getDBias()}}));
  }

  void print(ScanOp op) {
    const std::string index = loopIndex(++depth);
    if (op.getReverse()) {
      out.open("for (int64_t {0} = {1}; {0} >= 0; --{0})", index, op.getSize() - 1);
    } else {
      out.open("for (int64_t {0} = 0; {0} < {1}; ++{0})", index, op.getSize());
    }
    print(*op.getBody());
    out.close();
    --depth;
  }

  void printCollective(Operation* op) {
    const Axes axes = spmd::axesOf(op);
    const size_t group = description.group(axes);
    const int64_t ways = layout.ways(axes);
    const NamedType sent = typeOf(op->getOperand(0));
    std::string type;
    llvm::raw_string_ostream(type) << sent.getElementType();
    SmallVector<std::string> arguments{std::to_string(group),
                                       "Type::" + (type == "i1" ? "u8" : type)};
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

  const Layout& layout;
  const CodeTarget& target;
  Description& description;
  CodeWriter& out;
  size_t depth = 0;
};

}  // namespace

std::string bufferName(loop::KernelOp kernel, unsigned buffer) {
  if (buffer < kernel.getInputs()) return formatv("in{0}", buffer);
  return formatv("out{0}", buffer - kernel.getInputs());
}

std::string bufferParameters(loop::KernelOp kernel) {
  return commaSeparated(kernel.getBuffers(), [&](BlockArgument buffer) {
    return formatv("{0}{1}* {2}", buffer.getArgNumber() < kernel.getInputs() ? "const " : "",
                   typeName(cast<MemRefType>(buffer.getType()).getElementType()),
                   bufferName(kernel, buffer.getArgNumber()))
        .str();
  });
}

std::string printProgram(ModuleOp module, const CodeTarget& target) {
  ProgramOp program = programOf(module);
  CodeWriter out;
  out.write(commentSafe(formatv(R"({0} from {1}, for the mesh "{2}" and the layout "{3}".)",
                                kGeneratedMark, program.getModel(), program.getMesh(),
                                program.getLayout())
                            .str()));
  out.write("// Every device runs this program on its own slices.");
  out.write("");
  target.printPrelude(module, out);
  out.line("static_assert(sizeof(StepScalars) <= {0}, \"the first buffer follows the scalars\");",
           kArenaAlignment);
  out.write("");

  Description description;
  out.open("static void step(Worker& device, [[maybe_unused]] Collectives& collectives)");
  StepPrinter(program.parseLayout(), target, description, out).print(*program.getBody());
  out.close();
  out.write("");
  description.print(module, target, out);
  out.write("");
  out.open("int main(int argc, char** argv)");
  out.write("const Program program = describe();");
  out.write("Machine machine(step);");
  out.write("return train(program, machine, argc, argv);");
  out.close();
  return out.text;
}

}  // namespace meshc
