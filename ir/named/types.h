#pragma once

#include "ir/layout/layout.h"
#include "mlir/IR/BuiltinAttributes.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpImplementation.h"

namespace meshc::named {

struct Dimension {
  mlir::StringAttr name;
  int64_t size;
  bool operator==(const Dimension&) const = default;
};

inline llvm::hash_code hash_value(const Dimension& dim) {
  return llvm::hash_combine(dim.name, dim.size);
}

using Dims = llvm::SmallVector<Dimension, 4>;
using DimsRef = llvm::ArrayRef<Dimension>;

}  // namespace meshc::named

#include "ir/named/dialect.h.inc"
#include "ir/named/enums.h.inc"
#define GET_TYPEDEF_CLASSES
#include "ir/named/types.h.inc"

namespace meshc::named {

inline NamedType typeOf(mlir::Value value) { return llvm::cast<NamedType>(value.getType()); }
inline DimsRef dimsOf(mlir::Value value) { return typeOf(value).getDims(); }
inline mlir::Type elementOf(mlir::Value value) { return typeOf(value).getElementType(); }
mlir::Type floatType(mlir::MLIRContext* context, Precision precision);

/// Lists of dimensions as sets of names. Results keep the order of the first argument.
const Dimension* lookUp(DimsRef dims, mlir::StringAttr name);
inline bool has(DimsRef dims, mlir::StringAttr name) { return lookUp(dims, name) != nullptr; }
inline int64_t sizeAlong(mlir::Value value, mlir::StringAttr name) {
  return lookUp(dimsOf(value), name)->size;
}
Dims without(DimsRef dims, DimsRef removed);
Dims common(DimsRef dims, DimsRef others);
/// Sizes must match too.
bool covers(DimsRef dims, DimsRef subset);
inline bool sameSet(DimsRef a, DimsRef b) { return covers(a, b) && covers(b, a); }
/// The operand that holds all of the other, else `a` followed by what only `b` has.
Dims unite(DimsRef a, DimsRef b);
Dims join(DimsRef a, DimsRef b);
/// `dims` with `replacement` where `name` was.
Dims replace(DimsRef dims, mlir::StringAttr name, DimsRef replacement);

/// The type of `value` with the size of `dim`, if it has a dimension of that name.
inline NamedType resized(mlir::Value value, Dimension dim) {
  return typeOf(value).withDims(replace(dimsOf(value), dim.name, dim));
}

llvm::SmallVector<int64_t> sizesOf(DimsRef dims);
int64_t numElements(DimsRef dims);
/// Of the dimensions in front of `name`.
int64_t elementsBefore(DimsRef dims, mlir::StringAttr name);
/// `stem`, lengthened until it is not in `dims`.
mlir::StringAttr freshName(mlir::MLIRContext* context, DimsRef dims, llvm::StringRef stem);
Extents toExtents(DimsRef dims);

/// Dimensions in the IR's text, as in `batch=8, length=16`.
mlir::ParseResult parseDims(mlir::AsmParser& parser, mlir::AsmParser::Delimiter delimiter,
                            Dims& dims);
void printDims(mlir::AsmPrinter& printer, DimsRef dims);
mlir::LogicalResult verifyDims(llvm::function_ref<mlir::InFlightDiagnostic()> emitError,
                               DimsRef dims);

}  // namespace meshc::named
