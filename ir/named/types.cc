#include "ir/named/types.h"

#include "llvm/ADT/TypeSwitch.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/DialectImplementation.h"

#include "ir/named/enums.cc.inc"
#define GET_TYPEDEF_CLASSES
#include "ir/named/types.cc.inc"

using namespace mlir;

namespace meshc::named {

void NamedDialect::registerTypes() { addTypes<NamedType, TokenType>(); }

ParseResult parseDims(AsmParser& parser, AsmParser::Delimiter delimiter, Dims& dims) {
  return parser.parseCommaSeparatedList(delimiter, [&]() -> ParseResult {
    std::string name;
    int64_t size = 0;
    if (parser.parseKeywordOrString(&name) || parser.parseEqual() || parser.parseInteger(size)) {
      return failure();
    }
    dims.push_back({parser.getBuilder().getStringAttr(name), size});
    return success();
  });
}

void printDims(AsmPrinter& printer, DimsRef dims) {
  llvm::interleaveComma(dims, printer, [&](const Dimension& dim) {
    printer.printKeywordOrString(dim.name);
    printer << '=' << dim.size;
  });
}

LogicalResult verifyDims(function_ref<InFlightDiagnostic()> emitError, DimsRef dims) {
  for (const auto [i, dim] : llvm::enumerate(dims)) {
    if (dim.size <= 0) return emitError() << "the size of " << dim.name << " must be positive";
    if (has(dims.take_front(i), dim.name)) return emitError() << dim.name << " is repeated";
  }
  return success();
}

Type NamedType::parse(AsmParser& parser) {
  Type element;
  Dims dims;
  if (parser.parseLess() || parser.parseType(element) ||
      parseDims(parser, AsmParser::Delimiter::Square, dims) || parser.parseGreater()) {
    return {};
  }
  return parser.getChecked<NamedType>(parser.getContext(), element, DimsRef(dims));
}

void NamedType::print(AsmPrinter& printer) const {
  printer << '<' << getElementType() << '[';
  printDims(printer, getDims());
  printer << "]>";
}

LogicalResult NamedType::verify(function_ref<InFlightDiagnostic()> emitError, Type element,
                                DimsRef dims) {
  if (!isa<Float32Type, BFloat16Type, Float16Type, TokenType>(element) && !element.isInteger(1) &&
      !element.isInteger(32) && !element.isInteger(64)) {
    return emitError() << "unsupported element type " << element;
  }
  return verifyDims(emitError, dims);
}

int64_t NamedType::getNumElements() const { return numElements(getDims()); }

int64_t NamedType::getElementBytes() const {
  return isToken() ? 0 : llvm::divideCeil(getElementType().getIntOrFloatBitWidth(), 8);
}

Type floatType(MLIRContext* context, Precision precision) {
  mlir::Builder b(context);
  if (precision == Precision::f32) return b.getF32Type();
  return precision == Precision::bf16 ? b.getBF16Type() : b.getF16Type();
}

const Dimension* lookUp(DimsRef dims, StringAttr name) {
  const Dimension* found = std::ranges::find(dims, name, &Dimension::name);
  return found == dims.end() ? nullptr : found;
}

Dims without(DimsRef dims, DimsRef removed) {
  return llvm::filter_to_vector<4>(dims, [&](Dimension dim) { return !has(removed, dim.name); });
}

Dims common(DimsRef dims, DimsRef others) { return without(dims, without(dims, others)); }

bool covers(DimsRef dims, DimsRef subset) {
  return llvm::all_of(subset, [&](Dimension dim) { return llvm::is_contained(dims, dim); });
}

Dims unite(DimsRef a, DimsRef b) {
  return covers(b, a) && !covers(a, b) ? Dims(b) : join(a, without(b, a));
}

Dims join(DimsRef a, DimsRef b) {
  Dims result(a);
  llvm::append_range(result, b);
  return result;
}

Dims replace(DimsRef dims, StringAttr name, DimsRef replacement) {
  Dims result;
  for (const Dimension& dim : dims) {
    llvm::append_range(result, dim.name == name ? replacement : DimsRef(dim));
  }
  return result;
}

llvm::SmallVector<int64_t> sizesOf(DimsRef dims) {
  return llvm::map_to_vector(dims, [](Dimension dim) { return dim.size; });
}

int64_t numElements(DimsRef dims) {
  int64_t count = 1;
  for (const Dimension& dim : dims) count *= dim.size;
  return count;
}

int64_t elementsBefore(DimsRef dims, StringAttr name) {
  return numElements(dims.take_while([&](Dimension dim) { return dim.name != name; }));
}

StringAttr freshName(MLIRContext* context, DimsRef dims, StringRef stem) {
  const StringAttr name = StringAttr::get(context, stem);
  return has(dims, name) ? freshName(context, dims, (stem + "_").str()) : name;
}

Extents toExtents(DimsRef dims) {
  Extents extents;
  for (const Dimension& dim : dims) extents.push_back({dim.name.str(), dim.size});
  return extents;
}

}  // namespace meshc::named
