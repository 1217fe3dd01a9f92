#include "passes/generate/description.h"

#include "ir/named/notes.h"
#include "llvm/Support/xxhash.h"
#include "passes/common/microbatches.h"
#include "passes/common/strides.h"
#include "passes/generate/cuda_tiling.h"
#include "passes/generate/record.h"
#include "passes/schedule/arena.h"

using namespace mlir;
using namespace meshc::named;
using llvm::formatv;

namespace meshc {
namespace {

Record describeMatrices(Value value, DimsRef batch, DimsRef rows, DimsRef columns) {
  const MatrixStrides strides = asMatrices(value, batch, rows, columns).value_or(MatrixStrides());
  return Record()
      .integer("batch", strides.batch)
      .integer("row", strides.row)
      .integer("column", strides.column)
      .integer("alignment", alignmentOf(value));
}

StringRef precisionName(Value value) {
  return typeOf(value).isNarrow() ? typeName(elementOf(value)) : "f32";
}

bool hasAlignedRows(Value tensor) {
  return alignmentOf(tensor) % kWidestAccess == 0 &&
         llvm::all_of(stridesOf(tensor), [&](const auto& entry) {
           return entry.second == 1 ||
                  entry.second * typeOf(tensor).getElementBytes() % kWidestAccess == 0;
         });
}

template <class Op>
std::string describeKind(Op op, bool hasBiasGradient) {
  auto isAligned = [&](Value tensor) {
    return !typeOf(tensor).isNarrow() || hasAlignedRows(tensor);
  };
  return formatv(
      "{0}, AttentionKind{{.depth = {1}, .value_depth = {2}, .causal = {3}, .mask = {4}, .bias = "
      "{5}, "
      ".dropout = {6}, .d_bias = {7}, .aligned = {8}}",
      typeName(elementOf(op.getQ())), sizeAlong(op.getQ(), op.getDepthDimAttr()),
      sizeAlong(op.getV(), op.getValueDimAttr()), op.getCausal(), op.getMask() != nullptr,
      op.getBias() != nullptr, op.getRandomKey() != nullptr, hasBiasGradient,
      typeOf(op.getQ()).isNarrow() && llvm::all_of(op->getOperands(), isAligned) &&
          llvm::all_of(op->getResults(), isAligned));
}

/// `others` are the tensors of the op that are not inputs of attention itself.
template <class Op>
std::string describeAttention(Op op, std::initializer_list<std::pair<StringRef, Value>> others) {
  const DimsRef q = dimsOf(op.getQ());
  const Dimension query = *lookUp(q, op.getQueryDimAttr()),
                  depth = *lookUp(q, op.getDepthDimAttr());
  const Dims batch = without(q, {query, depth});
  Record shape;
  shape.integer("batch_rank", batch.size())
      .list("batch", sizesOf(batch))
      .integer("queries", query.size)
      .integer("keys", sizeAlong(op.getK(), op.getKeyDimAttr()))
      .integer("depth", depth.size)
      .integer("value_depth", sizeAlong(op.getV(), op.getValueDimAttr()))
      .real("scale", op.getScale().convertToFloat())
      .flag("causal", op.getCausal())
      .real("dropout", op.getDropout().convertToFloat())
      .integer("random_id", op.getRandomId());
  const std::initializer_list<std::pair<StringRef, Value>> inputs{
      {"q", op.getQ()},       {"k", op.getK()},       {"v", op.getV()},
      {"mask", op.getMask()}, {"bias", op.getBias()}, {"random_rows", op.getRandomRows()}};
  for (const auto& [field, tensor] :
       llvm::concat<const std::pair<StringRef, Value>>(inputs, others)) {
    if (!tensor) continue;
    const Strides strides = stridesOf(tensor);
    auto strideOf = [&](Dimension dim) { return strides.lookup(dim.name); };
    shape.record(field, Record()
                            .list("batch", llvm::map_range(batch, strideOf))
                            .integer("query", strideOf(query))
                            .integer("key", strides.lookup(op.getKeyDimAttr())));
  }
  return shape.str();
}

/// The gradients have the strides of `q`, `k` and `v`.
template <class Op>
std::string describeGradient(Op op, Value q, Value k, Value v) {
  return describeAttention(op, {{"out", op.getDOut()},
                                {"lse", op.getLse()},
                                {"delta", op.getDelta()},
                                {"d_q", q},
                                {"d_k", k},
                                {"d_v", v},
                                {"d_bias", op.getDBias()}});
}

uint64_t fingerprintOf(ModuleOp module, const CodeTarget& target) {
  std::string text = target.arch;
  llvm::raw_string_ostream out(text);
  // Metadata is left out: it records where settings came from.
  for (Operation& op : *module.getBody()) {
    if (isa<ProgramOp, loop::KernelOp>(op))
      op.print(out, OpPrintingFlags().useLocalScope().assumeVerified());
  }
  return llvm::xxh3_64bits(text);
}

using Entries = SmallVector<std::string>;

/// An entry on each line, after `head`. Prints nothing without any.
void printList(StringRef head, ArrayRef<std::string> entries, StringRef end, CodeWriter& out) {
  if (entries.empty()) return;
  out.open("{0} =", head);
  for (const std::string& entry : entries) out.line("{0},", entry);
  out.close(end);
}

StringRef hostType(Value value) { return typeOf(value).isFloat() ? "f32" : "i32"; }

std::string describeDims(const Layout& layout, Value value, ArrayRef<int64_t> sizes) {
  return braced(llvm::map_range(llvm::zip(dimsOf(value), sizes), [&](auto entry) {
    const auto [dim, size] = entry;
    return Record()
        .text("name", dim.name)
        .integer("size", size)
        .integer("local_size", dim.size)
        .list("axes", layout.splittingAxesOf(dim.name.getValue()))
        .integer("rounds", layout.roundsOf(dim.name.getValue()), 1)
        .str();
  }));
}

Record describeRole(DictionaryAttr role) {
  Record record;
  if (!role) return record;
  if (auto task = role.getAs<StringAttr>("task")) record.enumerator("task", "Role::Task", task);
  if (auto part = role.getAs<StringAttr>("part")) record.enumerator("part", "Role::Part", part);
  record.flag("pads", role.contains("padding"));
  for (const StringRef field : {"padding", "noise", "span"}) {
    if (auto value = role.getAs<FloatAttr>(field)) record.real(field, value.getValueAsDouble());
  }
  return record;
}

std::string describeStrings(Attribute list) {
  return braced(llvm::map_range(cast<ArrayAttr>(list).getValue(),
                                [](Attribute name) { return quoted(cast<StringAttr>(name)); }));
}

std::string describeInput(const Layout& layout, InputOp op) {
  return Record()
      .text("name", op.getName())
      .enumerator("type", "Type", hostType(op))
      .code("shape", describeDims(layout, op, op.getSizes()))
      .integer("example_rank", op.getExampleRank())
      .text("indexed_name", op.getIndexed())
      .integer("indexed_size", op.getIndexedSize())
      .flag("is_label", op.getLabel())
      .text("repeats", op.getRepeats())
      .integer("offset", placeOf(op)[0])
      .text("limited_by", op.getLimitedBy())
      .integer("most_labels", op.getMostLabels())
      .record("role", describeRole(op.getRoleAttr()))
      .str();
}

std::string describeOutput(const Layout& layout, OutputOp op) {
  Record output;
  output.enumerator("kind", "Output::Kind", stringifyOutcome(op.getOutcome()))
      .text("name", op.getVariable())
      .enumerator("type", "Type", hostType(op.getValue()));
  const bool isPrediction = op.getOutcome() == Outcome::prediction;
  if (isPrediction) {
    const auto sizes = op->getAttrOfType<DenseI64ArrayAttr>(kPredictionSizes);
    output.code("shape", describeDims(layout, op.getValue(), sizes));
  }
  output.integer("offset", placeOf(op.getValue())[0]);
  if (op.getOutcome() == Outcome::metric)
    output.enumerator("better", "Better", stringifyImprovement(op.getBetter()));
  if (isPrediction) output.code("inputs", describeStrings(op->getAttr(kPredictionInputs)));
  return output.str();
}

std::string describeStatistic(OutputOp op, InputOp total) {
  return Record()
      .enumerator("total", "Statistic::Total", stringifyTotal(total.getTotal()))
      .enumerator("type", "Type", hostType(total))
      .integer("elements", typeOf(total).getNumElements())
      .integer("offset", placeOf(op.getValue())[0])
      .integer("total_offset", placeOf(total)[0])
      .str();
}

/// `gradient` is the offset of its gradient, or 0.
std::string describeVariable(const Layout& layout, VariableOp op, int64_t gradient) {
  const StringRef parameterKind = gradient != 0 ? "trained" : "frozen";
  return Record()
      .text("name", op.getName())
      .enumerator("kind", "Variable::Kind", op.getState() ? "optimizer_state" : parameterKind)
      .text("parameter", op.getState() ? op.getName().split('/').second : "")
      .code("shape", describeDims(layout, op, op.getSizes()))
      .flag("stacked", op.getStacked())
      .list("stored_shape", op.getStoredShape())
      .record("initializer",
              Record()
                  .enumerator("kind", "Initializer::Kind", stringifyDistribution(op.getInitial()))
                  .real("a", op.getA().convertToDouble())
                  .real("b", op.getB().convertToDouble()))
      .integer("offset", placeOf(op)[0])
      .integer("gradient_offset", gradient)
      .str();
}

std::string describeConfig(ConfigOp op) {
  return Record()
      .text("key", op.getName())
      .text("value", op.getValue())
      .flag("must_match", op.getMustMatch())
      .text("implied", op.getImplied())
      .list("paths", llvm::map_range(op.getPaths().getValue(), describeStrings))
      .code("synonyms", op.getSynonyms() ? describeStrings(op.getSynonymsAttr()) : "{}")
      .str();
}

void printVariables(const Layout& layout, ProgramOp program, CodeWriter& out) {
  llvm::StringMap<int64_t> gradients;
  for (OutputOp op : program.getOps<OutputOp>()) {
    if (op.getOutcome() == Outcome::gradient)
      gradients[op.getVariable()] = placeOf(op.getValue())[0];
  }
  Entries variables, tiedNames;
  for (VariableOp op : program.getOps<VariableOp>()) {
    variables.push_back(describeVariable(layout, op, gradients.lookup(op.getName())));
    for (const NamedAttribute tied : NamedAttrList(op->getAttrOfType<DictionaryAttr>(kTiedNames))) {
      tiedNames.push_back(Record()
                              .text("name", tied.getName())
                              .text("parameter", op.getName())
                              .text("remedy", cast<StringAttr>(tied.getValue()))
                              .str());
    }
  }
  printList("static const VariableRow variables[]", variables, "};", out);
  if (!variables.empty()) out.write("add_variables(program, variables);");
  printList("program.tied_names", tiedNames, "};", out);
}

/// The positions, among the variables, of those that the function assigns.
SmallVector<size_t> writtenVariables(ProgramOp function) {
  llvm::DenseSet<Value> assigned;
  for (AssignOp op : function.getOps<AssignOp>()) assigned.insert(op.getVariable());
  SmallVector<size_t> positions;
  for (auto [position, op] : llvm::enumerate(function.getOps<VariableOp>())) {
    if (assigned.contains(op)) positions.push_back(position);
  }
  return positions;
}

void printFunction(const Layout& layout, ProgramOp function, CodeWriter& out) {
  Entries inputs, outputs, statistics;
  llvm::StringMap<InputOp> totals;
  for (InputOp op : function.getOps<InputOp>()) {
    if (op.getTotal() == Total::none) {
      inputs.push_back(describeInput(layout, op));
    } else {
      totals[op.getName()] = op;
    }
  }
  for (OutputOp op : function.getOps<OutputOp>()) {
    if (op.getOutcome() == Outcome::statistic) {
      statistics.push_back(describeStatistic(op, totals.at(op.getVariable())));
    } else if (op.getOutcome() != Outcome::gradient) {
      outputs.push_back(describeOutput(layout, op));
    }
  }
  out.open("add_function(program,");
  out.line(".name = {0},", quoted(functionName(function)));
  printList(".inputs", inputs, "},", out);
  printList(".outputs", outputs, "},", out);
  if (const auto written = writtenVariables(function); !written.empty())
    out.line(".written = {0},", braced(written));
  printList(".statistics", statistics, "},", out);
  if (const auto where = function->getAttrOfType<LocationAttr>(kMixesRows))
    out.line(".mixes_rows_at = {0},", meshc::quoted(modelLine(where)));
  out.close("});");
}

}  // namespace

StringRef functionName(ProgramOp function) {
  if (!function.getEvaluates()) return "step";
  return programOf(function->getParentOfType<ModuleOp>()) == function ? "predict" : "evaluate";
}

size_t Description::add(Table& table, const std::string& entry) {
  table.insert(entry);
  return llvm::find(table, entry) - table.begin();
}

size_t Description::group(const Axes& axes) { return add(groups, "Axes" + braced(axes)); }

size_t Description::product(EinsumOp op) {
  const auto [a, b, batch, m, n, k] = ProductForm(op);
  const Value bias = addendOf(op) ? Value() : op.getBias();
  return add(products, Record()
                           .integer("batch", numElements(batch))
                           .integer("m", numElements(m))
                           .integer("n", numElements(n))
                           .integer("k", numElements(k))
                           .record("a", describeMatrices(a->get(), batch, m, k))
                           .record("b", describeMatrices(b->get(), batch, k, n))
                           .record("c", describeMatrices(op, batch, m, n))
                           .enumerator("operands", "Precision", precisionName(op.getX()))
                           .enumerator("result", "Precision", precisionName(op))
                           .flag("has_bias", bias != nullptr)
                           .integer("bias_alignment", bias ? alignmentOf(bias) : 0)
                           .flag("adds", addendOf(op) != nullptr)
                           .str());
}

Description::AttentionCall Description::attention(AttentionOp op) {
  return addAttention(describeAttention(op, {{"out", op.getOut()}, {"lse", op.getLse()}}),
                      describeKind(op, false));
}

Description::AttentionCall Description::attention(AttentionGradientOp op) {
  return addAttention(describeGradient(op, op.getDQ(), op.getDK(), op.getDV()),
                      describeKind(op, op.getDBias() != nullptr));
}

Description::AttentionCall Description::attention(PackedAttentionGradientOp op) {
  return addAttention(describeGradient(op, op.getQ(), op.getK(), op.getV()),
                      describeKind(op, op.getDBias() != nullptr));
}

Description::AttentionCall Description::addAttention(const std::string& shape,
                                                     const std::string& kind) {
  attentionKinds.insert(kind);
  return {add(attentions, shape), kind};
}

void Description::print(ModuleOp module, const CodeTarget& target, CodeWriter& out) const {
  ProgramOp program = programOf(module);
  const Layout layout = withRounds(program, program.parseLayout());
  // Each device gets its rows of one microbatch after the other.
  Layout ofInputs = layout;
  ofInputs.rounds[program.getMicrobatchDim().str()] =
      static_cast<int64_t>(program.getMicrobatches());
  auto list = [&](const std::string& field, ArrayRef<std::string> entries) {
    printList("program." + field, entries, "};", out);
  };

  out.open("static void describe(Program& program)");
  out.line("program.model = {0};", quoted(program.getModel()));
  out.line("program.fingerprint = {0:x};", fingerprintOf(module, target));
  out.line("program.optimizer = {0};", quoted(program.getOptimizer()));
  if (const auto epsilon = program->getAttrOfType<FloatAttr>(kDefaultEpsilon)) {
    out.line("program.default_epsilon = {0};",
             floatLiteral(static_cast<float>(epsilon.getValueAsDouble())));
  }
  out.line("program.precision = {0};", quoted(stringifyPrecision(program.getPrecision())));
  out.line("program.scales_loss = {0};", program.scalesLoss());
  out.line("program.arch = {0};", meshc::quoted(target.arch));
  for (const std::string& feature : target.features) {
    out.line("program.cpu_features.push_back({0});", meshc::quoted(feature));
  }
  list("mesh", llvm::map_to_vector(layout.mesh, [](const Extent& dim) {
         return Record().text("name", dim.name).integer("size", dim.size).str();
       }));
  out.line("program.arena_bytes = {0};", arenaBytes(program));

  printVariables(layout, program, out);
  for (ProgramOp function : module.getOps<ProgramOp>())
    printFunction(function.getEvaluates() ? layout : ofInputs, function, out);
  out.line("program.optional_name_prefix = {0};", quoted(program.getOptionalNamePrefix()));
  list("config", llvm::map_to_vector(module.getOps<ConfigOp>(), describeConfig));
  for (SettingOp op : module.getOps<SettingOp>()) {
    out.line("program.settings[{0}] = {1};", quoted(op.getName()), quoted(op.getValue()));
  }
  list("groups", groups.getArrayRef());
  list("products", products.getArrayRef());
  list("attentions", attentions.getArrayRef());
  out.close();
}

}  // namespace meshc
