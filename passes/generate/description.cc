#include "passes/generate/description.h"

#include "llvm/Support/xxhash.h"
#include "passes/common/microbatches.h"
#include "passes/generate/pointers.h"
#include "passes/generate/record.h"
#include "passes/schedule/arena.h"

using namespace mlir;
using namespace meshc::named;

namespace meshc {
namespace {

uint64_t fingerprintOf(ModuleOp module, const CodeTarget& target) {
  std::string text = target.arch;
  llvm::raw_string_ostream out(text);
  // Metadata is left out: it records where settings came from.
  programOf(module)->print(out, OpPrintingFlags().useLocalScope().assumeVerified());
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

std::string describeDims(const Layout& layout, NamedType type, ArrayRef<int64_t> sizes) {
  return braced(llvm::map_range(llvm::zip(type.getDims(), sizes), [&](auto entry) {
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
  for (const StringRef field : {"padding", "noise", "span", "more_from", "more_to"}) {
    if (auto value = role.getAs<FloatAttr>(field)) record.real(field, value.getValueAsDouble());
  }
  for (const StringRef field : {"least", "most"}) {
    if (auto value = role.getAs<FloatAttr>(field))
      record.real(field, value.getValue().convertToFloat());
  }
  if (auto remedy = role.getAs<StringAttr>("remedy")) record.text("remedy", remedy);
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
      .code("shape", describeDims(layout, op.getType(), op.getSizes()))
      .integer("example_rank", op.getExampleRank())
      .text("indexed_name", op.getIndexed())
      .integer("indexed_size", op.getIndexedSize())
      .flag("is_label", op.getLabel())
      .text("repeats", op.getRepeats())
      .integer("offset", offsetOf(op))
      .text("limited_by", op.getLimitedBy())
      .integer("most_labels", op.getMostLabels())
      .record("role", describeRole(op.getRoleAttr()))
      .str();
}

std::string describeOutput(const Layout& layout, OutputOp op) {
  Record output;
  output.enumerator("kind", "Output::Kind", stringifyOutcome(op.getOutcome()))
      .text("name", op.getName())
      .enumerator("type", "Type", hostType(op.getValue()));
  const bool isPrediction = op.getOutcome() == Outcome::prediction;
  if (isPrediction) {
    output.code("shape", describeDims(layout, typeOf(op.getValue()), op.getSizesAttr()));
  }
  output.integer("offset", offsetOf(op.getValue()));
  if (op.getOutcome() == Outcome::metric)
    output.enumerator("better", "Better", stringifyImprovement(op.getBetter()));
  if (isPrediction) output.code("inputs", describeStrings(op.getInputsAttr()));
  return output.str();
}

std::string describeStatistic(OutputOp op, InputOp total) {
  return Record()
      .enumerator("total", "Statistic::Total", stringifyTotal(total.getTotal()))
      .enumerator("type", "Type", hostType(total))
      .integer("elements", typeOf(total).getNumElements())
      .integer("offset", offsetOf(op.getValue()))
      .integer("total_offset", offsetOf(total))
      .str();
}

/// `gradient` is the offset of its gradient, or 0. `ids` is null unless that has only some rows.
std::string describeVariable(const Layout& layout, VariableOp op, int64_t gradient, Value ids) {
  return Record()
      .text("name", op.getStoredName())
      .enumerator("kind", "Variable::Kind", stringifyVariableKind(op.getKind()))
      .code("shape", describeDims(layout, op.getType(), op.getSizes()))
      .flag("stacked", op.getStacked())
      .list("stored_shape", op.getStoredShape())
      .record("initializer",
              Record()
                  .enumerator("kind", "Initializer::Kind", stringifyDistribution(op.getInitial()))
                  .real("a", op.getA().convertToDouble())
                  .real("b", op.getB().convertToDouble()))
      .integer("offset", op.getOffsetAttr().getInt())
      .integer("gradient_offset", gradient)
      .code("type", op.getType().getElementType().isF32() ? "{}" : runtimeType(op.getType()))
      .flag("itemized", op.getItemized())
      .flag("is_base", op.getBase())
      .flag("is_fresh", op.getFresh())
      .flag("is_copy", op.getCopy())
      .list("frozen_items", op.getFrozenItems())
      .integer("gradient_rows", ids ? typeOf(ids).getNumElements() : 0)
      .integer("gradient_ids_offset", ids ? offsetOf(ids) : 0)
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

std::string describeLora(DictionaryAttr lora) {
  return Record()
      .integer("rank", lora.getAs<IntegerAttr>("rank").getInt())
      .real("alpha", lora.getAs<FloatAttr>("alpha").getValueAsDouble())
      .real("dropout", lora.getAs<FloatAttr>("dropout").getValueAsDouble())
      .code("targets", describeStrings(lora.get("targets")))
      .flag("fan_in_fan_out", lora.getAs<BoolAttr>("fan_in_fan_out").getValue())
      .flag("reads_base_alone", lora.contains("reads_base_alone"))
      .str();
}

std::string describeDecoding(DictionaryAttr decoding) {
  Record record;
  for (const StringRef field : {"beams", "most_stop_ids", "vocab", "prompt_vocab", "length",
                                "source_length", "start", "padding", "most_positions"}) {
    record.integer(field, decoding.getAs<IntegerAttr>(field).getInt());
  }
  record.flag("reads_padding", decoding.getAs<IntegerAttr>("reads_padding").getInt() != 0);
  for (const StringRef field : {"length_name", "source_length_name"})
    record.text(field, decoding.getAs<StringAttr>(field));
  return record.str();
}

std::string describeOptimizerSetting(ArrayAttr setting) {
  return Record()
      .text("flag", "--" + cast<StringAttr>(setting[0]).str())
      .real("value", static_cast<float>(cast<FloatAttr>(setting[1]).getValueAsDouble()))
      .text("help", cast<StringAttr>(setting[2]))
      .str();
}

void printVariables(const Layout& layout, ProgramOp program, CodeWriter& out) {
  llvm::StringMap<int64_t> gradients;
  llvm::StringMap<Value> gradientIds;
  for (OutputOp op : program.getMainFunction().getOps<OutputOp>()) {
    if (op.getOutcome() == Outcome::gradient) gradients[op.getName()] = offsetOf(op.getValue());
    if (op.getOutcome() == Outcome::gradient_ids) gradientIds[op.getName()] = op.getValue();
  }
  Entries variables, tiedNames;
  for (VariableOp op : program.getOps<VariableOp>()) {
    variables.push_back(describeVariable(layout, op, gradients.lookup(op.getStoredName()),
                                         gradientIds.lookup(op.getStoredName())));
    for (const NamedAttribute tied : NamedAttrList(op.getTiedNamesAttr())) {
      tiedNames.push_back(Record()
                              .text("name", tied.getName())
                              .text("parameter", op.getStoredName())
                              .text("remedy", cast<StringAttr>(tied.getValue()))
                              .str());
    }
  }
  printList("static const VariableRow variables[]", variables, "};", out);
  if (!variables.empty()) out.write("add_variables(program, variables);");
  printList("program.tied_names", tiedNames, "};", out);
}

void printFunction(Layout layout, FunctionOp function, CodeWriter& out) {
  // Each device gets its rows of one microbatch after the other.
  layout.rounds[function.getMicrobatchDim().str()] =
      static_cast<int64_t>(function.getMicrobatches());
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
      statistics.push_back(describeStatistic(op, totals.at(op.getName())));
    } else if (op.getOutcome() != Outcome::gradient && op.getOutcome() != Outcome::gradient_ids) {
      outputs.push_back(describeOutput(layout, op));
    }
  }
  out.open("add_function(program,");
  out.line(".name = {0},", quoted(function.getSymName()));
  printList(".inputs", inputs, "},", out);
  printList(".outputs", outputs, "},", out);
  printList(".statistics", statistics, "},", out);
  if (const auto where = function.getMixesRowsAttr())
    out.line(".mixes_rows_at = {0},", meshc::quoted(modelLine(where)));
  out.close("});");
}

}  // namespace

size_t Description::positionIn(StringRef list, const std::string& entry) {
  List& entries = lists[list];
  entries.insert(entry);
  return llvm::find(entries, entry) - entries.begin();
}

void Description::print(ModuleOp module, const CodeTarget& target, CodeWriter& out) const {
  ProgramOp program = programOf(module);
  const Layout layout = withRounds(program.getMainFunction(), layoutOf(program));
  auto list = [&](const std::string& field, ArrayRef<std::string> entries) {
    printList("program." + field, entries, "};", out);
  };

  out.open("static void describe(Program& program)");
  out.line("program.model = {0};", quoted(program.getModel()));
  out.line("program.fingerprint = {0:x};", fingerprintOf(module, target));
  out.line("program.optimizer = {0};", quoted(program.getOptimizer()));
  if (const auto epsilon = program.getDefaultEpsilonAttr()) {
    out.line("program.default_epsilon = {0};",
             floatLiteral(static_cast<float>(epsilon.getValueAsDouble())));
  }
  if (const ArrayAttr settings = program.getOptimizerSettingsAttr())
    list("optimizer_settings",
         llvm::map_to_vector(settings.getAsRange<ArrayAttr>(), describeOptimizerSetting));
  if (program.getLora()) out.line("program.lora = {0};", describeLora(program.getLoraAttr()));
  if (program.getDecoding())
    out.line("program.decoding = {0};", describeDecoding(program.getDecodingAttr()));
  out.line("program.precision = {0};", quoted(stringifyPrecision(program.getPrecision())));
  out.line("program.scales_loss = {0};", program.getMainFunction().getScalesLoss());
  out.line("program.arch = {0};", meshc::quoted(target.arch));
  for (const std::string& feature : target.features) {
    out.line("program.cpu_features.push_back({0});", meshc::quoted(feature));
  }
  list("mesh", llvm::map_to_vector(layout.mesh, [](const Extent& dim) {
         return Record().text("name", dim.name).integer("size", dim.size).str();
       }));
  out.line("program.arena_bytes = {0};", arenaBytes(program));
  out.line("program.marks = {0};", marks);

  printVariables(layout, program, out);
  for (const FunctionOp function : program.getOps<FunctionOp>())
    printFunction(layout, function, out);
  out.line("program.optional_name_prefix = {0};", quoted(program.getOptionalNamePrefix()));
  list("config", llvm::map_to_vector(module.getOps<ConfigOp>(), describeConfig));
  for (SettingOp op : module.getOps<SettingOp>()) {
    out.line("program.settings[{0}] = {1};", quoted(op.getName()), quoted(op.getValue()));
  }
  for (const auto& [name, entries] : lists) list(name.str(), entries.getArrayRef());
  out.close();
}

}  // namespace meshc
