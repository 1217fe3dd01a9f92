#include "ir/named/attributes.h"

#include "llvm/ADT/TypeSwitch.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/DialectImplementation.h"

#define GET_ATTRDEF_CLASSES
#include "ir/named/attributes.cc.inc"

using namespace mlir;

llvm::hash_code meshc::hash_value(const Rules& rules) {
  return llvm::hash_combine_range(llvm::map_range(rules, [](const Rule& rule) {
    return llvm::hash_combine(rule.dimension, ArrayRef(rule.axes));
  }));
}

namespace meshc::named {

void NamedDialect::registerAttributes() {
  addAttributes<MeshAttr, LayoutAttr, TargetAttr, WindowAttr>();
}

MeshAttr MeshAttr::get(MLIRContext* context, const Extents& mesh) {
  Dims dims;
  for (const auto& [name, size] : mesh) dims.push_back({StringAttr::get(context, name), size});
  return get(context, DimsRef(dims));
}

Attribute MeshAttr::parse(AsmParser& parser, Type /*type*/) {
  Dims dims;
  if (parseDims(parser, AsmParser::Delimiter::LessGreater, dims)) return {};
  return parser.getChecked<MeshAttr>(parser.getContext(), DimsRef(dims));
}

void MeshAttr::print(AsmPrinter& printer) const {
  printer << '<';
  printDims(printer, getDims());
  printer << '>';
}

LogicalResult MeshAttr::verify(function_ref<InFlightDiagnostic()> emitError, DimsRef dims) {
  return verifyDims(emitError, dims);
}

Attribute LayoutAttr::parse(AsmParser& parser, Type /*type*/) {
  Rules rules;
  auto parseRule = [&]() -> ParseResult {
    Rule& rule = rules.emplace_back();
    if (parser.parseKeywordOrString(&rule.dimension) || parser.parseColon()) return failure();
    while (rule.axes.empty() || succeeded(parser.parseOptionalPlus())) {
      if (parser.parseKeywordOrString(&rule.axes.emplace_back())) return failure();
    }
    return success();
  };
  if (parser.parseCommaSeparatedList(AsmParser::Delimiter::LessGreater, parseRule)) return {};
  return get(parser.getContext(), rules);
}

void LayoutAttr::print(AsmPrinter& printer) const {
  auto printName = [&](const std::string& name) { printer.printKeywordOrString(name); };
  printer << '<';
  llvm::interleaveComma(getRules(), printer, [&](const Rule& rule) {
    printName(rule.dimension);
    printer << ':';
    llvm::interleave(rule.axes, printer, printName, "+");
  });
  printer << '>';
}

// Storing a value costs a write and a read. A CPU also pays for the arithmetic that it repeats, and
// walks across rows of memory in strips.

TargetAttr TargetAttr::getCpu(MLIRContext* context) {
  return get(context, /*product_epilogues=*/false, /*attention_workspace=*/false, /*busy_rows=*/256,
             /*long_row=*/8192, /*busy_column_sums=*/0, /*launch_bound_entries=*/0,
             /*recompute_percent=*/150, /*partial_entries=*/0, /*chunk_entries=*/1 << 20,
             /*product_alignment=*/0, /*overlap_percent=*/8, /*piece_entries=*/1 << 16,
             /*node_devices=*/1, /*prefill_tokens=*/128, /*patch_entries=*/1 << 21,
             /*launch_cost=*/500'000, /*byte_cost=*/5,
             /*node_byte_cost=*/0,
             /*network_byte_cost=*/400);
}

TargetAttr TargetAttr::getGpu(MLIRContext* context) {
  return get(context, /*product_epilogues=*/true, /*attention_workspace=*/true, /*busy_rows=*/8192,
             /*long_row=*/2048, /*busy_column_sums=*/4096, /*launch_bound_entries=*/1 << 19,
             /*recompute_percent=*/210, /*partial_entries=*/1 << 19, /*chunk_entries=*/1 << 24,
             /*product_alignment=*/8, /*overlap_percent=*/8, /*piece_entries=*/1 << 20,
             /*node_devices=*/8, /*prefill_tokens=*/512, /*patch_entries=*/0,
             /*launch_cost=*/2'000'000'000,
             /*byte_cost=*/250,
             /*node_byte_cost=*/2000, /*network_byte_cost=*/15'000);
}

}  // namespace meshc::named
