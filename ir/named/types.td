#ifndef MESHC_NAMED_TYPES
#define MESHC_NAMED_TYPES

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"

def NamedDialect : Dialect {
  let name = "named";
  let cppNamespace = "::meshc::named";
  let summary = "Tensor programs whose dimensions have names";
  let description = [{
    Ops broadcast and contract by name. Before partitioning, a program describes whole tensors;
    after it, the same ops describe one device's slices, beside the ops of `spmd`.
  }];
  let useDefaultTypePrinterParser = 1;
  let useDefaultAttributePrinterParser = 1;
  let extraClassDeclaration = [{
    void registerTypes();
    void registerAttributes();
  }];
}

def TokenType : TypeDef<NamedDialect, "Token"> {
  let mnemonic = "token";
  let summary = "ties the start of an exchange to its wait, or a cache's write to its reads";
  let description = "It is a tensor's element, so that a scan can stack it, and takes no memory.";
}

def NamedType : TypeDef<NamedDialect, "Named"> {
  let mnemonic = "tensor";
  let summary = "a tensor with named dimensions";
  let description = [{
    Written `!named.tensor<f32[batch=8, length=16]>`. Names are distinct and sizes positive.
    Elements are `f32`, `i32`, `i64` or `i1`, and in a device's program also `bf16` or `f16`, which
    are for storage: only casts, library calls and ops that move entries take them. They may also be
    tokens. The order of the dimensions is their order in memory.
  }];
  let parameters = (ins "mlir::Type":$elementType, ArrayRefParameter<"Dimension">:$dims);
  let builders = [
    TypeBuilderWithInferredContext<(ins "mlir::Type":$elementType,
                                        "llvm::ArrayRef<Dimension>":$dims), [{
      return $_get(elementType.getContext(), elementType, dims);
    }]>
  ];
  let hasCustomAssemblyFormat = 1;
  let genVerifyDecl = 1;
  let extraClassDeclaration = [{
    NamedType withDims(llvm::ArrayRef<Dimension> dims) const { return get(getElementType(), dims); }
    bool isFloat() const { return llvm::isa<mlir::FloatType>(getElementType()); }
    bool isNarrow() const { return isFloat() && !getElementType().isF32(); }
    bool isToken() const { return llvm::isa<TokenType>(getElementType()); }
    int64_t getNumElements() const;
    int64_t getElementBytes() const;
    int64_t getBytes() const { return getNumElements() * getElementBytes(); }
  }];
}

class TensorOfElement<string check, string summary> : Type<
    And<[NamedType.predicate,
         CPred<"::llvm::cast<::meshc::named::NamedType>($_self).getElementType()." # check>]>,
    summary, "::meshc::named::NamedType">;

def FloatTensor : TensorOfElement<"isFloat()", "a tensor of floats">;
def IdTensor : TensorOfElement<"isInteger(32)", "a tensor of i32">;
def KeyTensor : TensorOfElement<"isInteger(64)", "a tensor of i64">;
def BoolTensor : TensorOfElement<"isInteger(1)", "a tensor of booleans">;
def Token : Type<And<[NamedType.predicate,
                      CPred<"::llvm::cast<::meshc::named::NamedType>($_self).isToken()">]>,
                 "a tensor of tokens", "::meshc::named::NamedType">;

class NamedEnum<string name, list<string> symbols> : I32EnumAttr<name, name,
    !foreach(i, !range(symbols), I32EnumAttrCase<symbols[i], i>)> {
  let cppNamespace = "::meshc::named";
}

def Reduction : NamedEnum<"Reduction", ["sum", "max", "min"]>;
def Comparison : NamedEnum<"Comparison", ["eq", "ne", "lt", "le", "gt", "ge"]>;
def Distribution : NamedEnum<"Distribution", ["constant", "normal", "uniform", "file"]>;
def Precision : NamedEnum<"Precision", ["f32", "bf16", "f16"]>;
def Epilogue : NamedEnum<"Epilogue", ["gelu", "gelu_gradient", "sums"]>;
def Recompute : NamedEnum<"Recompute", ["none", "selective", "full"]>;
def VariableKind : NamedEnum<"VariableKind", ["trained", "frozen", "model_state",
                                              "optimizer_state", "cache"]>;
def LoopKind : NamedEnum<"LoopKind", ["layers", "time", "chunks"]>;
def Total : NamedEnum<"Total", ["none", "sum", "max", "min", "logsumexp"]>;
def Improvement : NamedEnum<"Improvement", ["unknown", "lower", "higher"]>;
def Outcome : NamedEnum<"Outcome", ["loss", "grad_norm", "gradient", "metric", "statistic",
                                    "prediction", "overflow", "gradient_ids"]>;

#endif  // MESHC_NAMED_TYPES
