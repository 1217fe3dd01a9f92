#include "passes/generate/description.h"

#include "ir/named/notes.h"
#include "llvm/Support/xxhash.h"
#include "passes/common/microbatches.h"
#include "passes/common/strides.h"
#include "passes/generate/cuda_tiling.h"
#include "passes/schedule/arena.h"

using namespace mlir;
using namespace meshc::named;
using llvm::formatv;

namespace meshc {
namespace {

std::string fields(std::initializer_list<std::string> values) { return braced(values); }

std::string describeMatrices(Value value, DimsRef batch, DimsRef rows, DimsRef columns) {
  const MatrixStrides strides = asMatrices(value, batch, rows, columns).value_or(MatrixStrides());
  return braced(ArrayRef{strides.batch, strides.row, strides.column, alignmentOf(value)});
}

std::string describePrecision(Value value) {
  return "Precision::" + (typeOf(value).isNarrow() ? typeName(elementOf(value)).str() : "f32");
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
  std::string text = formatv(
      "{{.batch_rank = {0}, .batch = {1}, .queries = {2}, .keys = {3}, .depth = {4}, .value_depth "
      "= "
      "{5},\n       .scale = {6}, .causal = {7}, .dropout = {8}, .random_id = {9}",
      batch.size(), braced(llvm::map_range(batch, [](Dimension dim) { return dim.size; })),
      query.size, sizeAlong(op.getK(), op.getKeyDimAttr()), depth.size,
      sizeAlong(op.getV(), op.getValueDimAttr()), floatLiteral(op.getScale().convertToFloat()),
      op.getCausal(), floatLiteral(op.getDropout().convertToFloat()), op.getRandomId());
  const std::initializer_list<std::pair<StringRef, Value>> inputs{
      {"q", op.getQ()},       {"k", op.getK()},       {"v", op.getV()},
      {"mask", op.getMask()}, {"bias", op.getBias()}, {"random_rows", op.getRandomRows()}};
  for (const auto& [field, tensor] :
       llvm::concat<const std::pair<StringRef, Value>>(inputs, others)) {
    if (!tensor) continue;
    const Strides strides = stridesOf(tensor);
    text += formatv(
        ",\n       .{0} = {{{1}, {2}, {3}}", field,
        braced(llvm::map_range(batch, [&](Dimension dim) { return strides.lookup(dim.name); })),
        strides.lookup(query.name), strides.lookup(op.getKeyDimAttr()));
  }
  return text + "}";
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

std::string describeDims(const Layout& layout, Value value, ArrayRef<int64_t> sizes) {
  return braced(llvm::map_range(llvm::zip(dimsOf(value), sizes), [&](auto entry) {
    const auto [dim, size] = entry;
    return fields({quoted(dim.name), std::to_string(size), std::to_string(dim.size),
                   braced(layout.splittingAxesOf(dim.name.getValue())),
                   std::to_string(layout.roundsOf(dim.name.getValue()))});
  }));
}

std::string describeRole(DictionaryAttr role) {
  if (!role) return "{}";
  auto word = [&](StringRef key, StringRef absent) {
    auto value = role.getAs<StringAttr>(key);
    return (value ? value.getValue() : absent).str();
  };
  auto number = [&](StringRef key) {
    auto value = role.getAs<FloatAttr>(key);
    return doubleLiteral(value ? value.getValueAsDouble() : 0);
  };
  return fields({"Role::Task::" + word("task", "none"), "Role::Part::" + word("part", "other"),
                 role.contains("padding") ? "true" : "false", number("padding"), number("noise"),
                 number("span")});
}

std::string describeStrings(Attribute list) {
  return braced(llvm::map_range(cast<ArrayAttr>(list).getValue(),
                                [](Attribute name) { return quoted(cast<StringAttr>(name)); }));
}

void printInput(const Layout& layout, InputOp op, StringRef list, CodeWriter& out) {
  out.line(
      "add_input({12}, {{{0}, Type::{1}, {2}, {3}, {4}, {5}, {6}, {7}, {8}, {9}, {10}, {11}});",
      quoted(op.getName()), typeOf(op).isFloat() ? "f32" : "i32",
      describeDims(layout, op, op.getSizes()), op.getExampleRank(), quoted(op.getIndexed()),
      op.getIndexedSize(), op.getLabel(), quoted(op.getRepeats()), placeOf(op)[0],
      quoted(op.getLimitedBy()), op.getMostLabels(), describeRole(op.getRoleAttr()), list);
}

void printVariables(const Layout& layout, ProgramOp program,
                    const llvm::StringMap<int64_t>& gradients, CodeWriter& out) {
  if (program.getOps<VariableOp>().empty()) return;
  out.open("static const VariableRow variables[] =");
  for (VariableOp op : program.getOps<VariableOp>()) {
    out.line("{{{0}, {1},", quoted(op.getName()), describeDims(layout, op, op.getSizes()));
    out.line(" {0}, {1}, {{Initializer::Kind::{2}, {3}, {4}}, {5}, {6}, {7}},", op.getStacked(),
             braced(op.getStoredShape()), stringifyDistribution(op.getInitial()),
             doubleLiteral(op.getA().convertToDouble()), doubleLiteral(op.getB().convertToDouble()),
             !op.getState(), placeOf(op)[0], gradients.lookup(op.getName()));
  }
  out.close("};");
  out.write("add_variables(program, variables);");
  for (VariableOp op : program.getOps<VariableOp>()) {
    for (const NamedAttribute tied : NamedAttrList(op->getAttrOfType<DictionaryAttr>(kTiedNames))) {
      out.line("program.tied_names.push_back({{{0}, {1}, {2}});", quoted(tied.getName()),
               quoted(op.getName()), quoted(cast<StringAttr>(tied.getValue())));
    }
  }
}

void printEvaluation(const Layout& layout, ProgramOp program, CodeWriter& out) {
  llvm::StringMap<InputOp> totals;
  for (InputOp op : program.getOps<InputOp>()) {
    if (op.getTotal() == Total::none) {
      printInput(layout, op, "program.evaluation.inputs", out);
    } else {
      totals[op.getName()] = op;
    }
  }
  for (OutputOp op : program.getOps<OutputOp>()) {
    const int64_t offset = placeOf(op.getValue())[0];
    if (op.getOutcome() == Outcome::metric) {
      out.line("program.evaluation.metrics.push_back({{{0}, Metric::Better::{1}, {2}});",
               quoted(op.getVariable()), stringifyImprovement(op.getBetter()), offset);
    } else if (op.getOutcome() == Outcome::statistic) {
      InputOp total = totals.at(op.getVariable());
      out.line(
          "program.evaluation.statistics.push_back({{Statistic::Total::{0}, Type::{1}, {2}, {3}, "
          "{4}});",
          stringifyTotal(total.getTotal()), typeOf(total).isFloat() ? "f32" : "i32",
          typeOf(total).getNumElements(), offset, placeOf(total)[0]);
    } else if (op.getOutcome() == Outcome::overflow) {
      out.line("program.evaluation.overflow_offset = {0};", offset);
    } else {
      const auto sizes = op->getAttrOfType<DenseI64ArrayAttr>(kPredictionSizes);
      out.line("add_prediction(program.evaluation, {{{0}, Type::{1}, {2}, {3}, {4}});",
               quoted(op.getVariable()), typeOf(op.getValue()).isFloat() ? "f32" : "i32",
               describeDims(layout, op.getValue(), sizes), offset,
               describeStrings(op->getAttr(kPredictionInputs)));
    }
  }
  if (const auto where = program->getAttrOfType<LocationAttr>(kMixesRows)) {
    out.line("program.evaluation.mixes_rows_at = {0};", meshc::quoted(modelLine(where)));
  }
}

}  // namespace

size_t Description::add(Table& table, const std::string& entry) {
  table.insert(entry);
  return llvm::find(table, entry) - table.begin();
}

size_t Description::group(const Axes& axes) { return add(groups, "Axes" + braced(axes)); }

size_t Description::product(EinsumOp op) {
  const auto [a, b, batch, m, n, k] = ProductForm(op);
  const Value bias = addendOf(op) ? Value() : op.getBias();
  return add(
      products,
      fields({std::to_string(numElements(batch)), std::to_string(numElements(m)),
              std::to_string(numElements(n)), std::to_string(numElements(k)),
              describeMatrices(a->get(), batch, m, k), describeMatrices(b->get(), batch, k, n),
              describeMatrices(op, batch, m, n), describePrecision(op.getX()),
              describePrecision(op), bias ? "true" : "false",
              std::to_string(bias ? alignmentOf(bias) : 0), addendOf(op) ? "true" : "false"}));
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
  auto list = [&](StringRef field, auto&& entries, auto printEntry) {
    if (std::begin(entries) == std::end(entries)) return;
    out.open("program.{0} =", field);
    for (const auto& entry : entries) printEntry(entry);
    out.close("};");
  };
  auto printText = [&](const std::string& entry) { out.line("{0},", entry); };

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
  list("mesh", layout.mesh,
       [&](const Extent& dim) { out.line("{{{0}, {1}},", meshc::quoted(dim.name), dim.size); });
  out.line("program.arena_bytes = {0};", arenaBytes(program));

  llvm::StringMap<int64_t> gradients;
  for (OutputOp output : program.getOps<OutputOp>()) {
    const int64_t offset = placeOf(output.getValue())[0];
    if (output.getOutcome() == Outcome::gradient) {
      gradients[output.getVariable()] = offset;
    } else {
      out.line("program.{0}_offset = {1};", stringifyOutcome(output.getOutcome()), offset);
    }
  }
  for (InputOp op : program.getOps<InputOp>()) printInput(ofInputs, op, "program.inputs", out);
  printVariables(layout, program, gradients, out);
  out.line("program.optional_name_prefix = {0};", quoted(program.getOptionalNamePrefix()));
  list("config", module.getOps<ConfigOp>(), [&](ConfigOp op) {
    out.line("{{{0}, {1}, {2}, {3}, {4}, {5}},", quoted(op.getName()), quoted(op.getValue()),
             op.getMustMatch(), quoted(op.getImplied()),
             braced(llvm::map_range(op.getPaths().getValue(), describeStrings)),
             op.getSynonyms() ? describeStrings(op.getSynonymsAttr()) : "{}");
  });
  for (SettingOp op : module.getOps<SettingOp>()) {
    out.line("program.settings[{0}] = {1};", quoted(op.getName()), quoted(op.getValue()));
  }
  for (ProgramOp other : module.getOps<ProgramOp>()) {
    if (other.getEvaluates()) printEvaluation(layout, other, out);
  }
  list("groups", groups, printText);
  list("products", products, printText);
  list("attentions", attentions, printText);
  out.close();
}

}  // namespace meshc
