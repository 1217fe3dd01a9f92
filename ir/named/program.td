// A compiled model: variables, and functions over them.

include "ir/named/base.td"
include "mlir/IR/SymbolInterfaces.td"

def ProgramOp : NamedOp<"program", [IsolatedFromAbove, NoTerminator, SingleBlock, SymbolTable,
                                    NoRegionArguments, HasParent<"mlir::ModuleOp">]> {
  let summary = "a model's variables, functions and kernels, and what they are compiled for";
  let description = [{
    Without a `mesh` there is one device, and without a `target` it is a CPU. `follows` maps a
    dimension to the one whose rules it takes when it has none. `padded` lists the dimensions to pad
    up to the mesh, and `stack_dims` those of all the model's stacks, even of one that no function
    needs. Library calls multiply in `precision`, and gradients travel in `reduce_precision`.
    `loss_digest` tells whether two recordings minimize the same formula. `lora` describes the
    adapters, and `optimizer_settings` has the name, default and help of each of the optimizer's flags.
    `decoding` has the fields of the runtime's `Decoding`.
  }];
  let arguments = (ins StrAttr:$model,
                       OptionalAttr<MeshAttr>:$mesh,
                       OptionalAttr<LayoutAttr>:$layout,
                       OptionalAttr<TargetAttr>:$target,
                       OptionalAttr<DictionaryAttr>:$follows,
                       OptionalAttr<StrArrayAttr>:$padded,
                       OptionalAttr<DictionaryAttr>:$stack_dims,
                       DefaultValuedOptionalAttr<Precision, "Precision::f32">:$precision,
                       DefaultValuedOptionalAttr<Precision, "Precision::f32">:$reduce_precision,
                       DefaultValuedOptionalAttr<I64Attr, "1">:$interleave,
                       DefaultValuedOptionalAttr<I64Attr, "0">:$zero,
                       DefaultValuedOptionalAttr<Recompute, "Recompute::none">:$recompute,
                       DefaultValuedOptionalAttr<StrAttr, "\"\"">:$optional_name_prefix,
                       DefaultValuedOptionalAttr<StrAttr, "\"\"">:$optimizer,
                       OptionalAttr<F64Attr>:$default_epsilon,
                       OptionalAttr<ArrayAttr>:$optimizer_settings,
                       OptionalAttr<DictionaryAttr>:$lora,
                       OptionalAttr<DictionaryAttr>:$decoding,
                       OptionalAttr<I64Attr>:$loss_digest);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "$model attr-dict-with-keyword $region";
  let extraClassDeclaration = [{
    void place(const Layout& layout);
    /// The first one, which the executable is built for.
    FunctionOp getMainFunction();
  }];
}

def VariableOp : NamedOp<"variable", [Symbol, HasParent<"ProgramOp">,
                                      DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "a tensor that outlives every call";
  let description = [{
    `trained` and `frozen` variables are the model's parameters. Only an update assigns a trained
    one, and nothing a frozen one. `optimizer_state` is that `of` a trained variable. Any function may
    assign `model_state`, such as a running mean, or write a `cache`, which starts undefined. A
    private variable is dropped if no function reads it.

    `type` is how a device stores it, and `sizes` are its sizes before padding and partitioning. Files
    know it by its symbol, or by `stored_as` if that name was taken, and by its `tied_names`, each with
    the remedy if the two differ. A `stacked` one is stored as a tensor for each position along its
    first dimension, and an `itemized` one along its next. `a` and `b` are the arguments of the `initial`
    distribution. `plan-arena` sets its `offset`.

    A `base` parameter or state is frozen at the user's wish, and comes from `--init` even when a job resumes.
    Of a trained one, the stored tensors that `frozen_items` counts do not change. Given weights may
    lack a `fresh` one. A `copy` is a base parameter with the stored name of another, whose first values
    it keeps. No file holds it.
  }];
  let arguments = (ins SymbolNameAttr:$sym_name, OptionalAttr<StrAttr>:$sym_visibility,
                       VariableKind:$kind, TypeAttrOf<NamedType>:$type,
                       OptionalAttr<FlatSymbolRefAttr>:$of, DenseI64ArrayAttr:$sizes,
                       OptionalAttr<StrAttr>:$stored_as, OptionalAttr<DictionaryAttr>:$tied_names,
                       DefaultValuedOptionalAttr<DenseI64ArrayAttr, "{}">:$stored_shape,
                       UnitAttr:$stacked, UnitAttr:$itemized, UnitAttr:$base, UnitAttr:$fresh,
                       UnitAttr:$copy,
                       DefaultValuedOptionalAttr<DenseI64ArrayAttr, "{}">:$frozen_items,
                       DefaultValuedOptionalAttr<Distribution, "Distribution::constant">:$initial,
                       DefaultValuedOptionalAttr<F64Attr, "0">:$a,
                       DefaultValuedOptionalAttr<F64Attr, "0">:$b,
                       OptionalAttr<I64Attr>:$offset);
  let assemblyFormat = "$kind $sym_name (`of` $of^)? attr-dict `:` qualified($type)";
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    llvm::StringRef getStoredName() { return getStoredAs().value_or(getSymName()); }
    /// The leading dimensions, which count the stored tensors.
    size_t getItemRank() { return (getStacked() ? 1 : 0) + (getItemized() ? 1 : 0); }
    /// One for each stored tensor, in order.
    std::vector<std::string> getStoredNames();
    bool isParameter() {
      return getKind() == VariableKind::trained || getKind() == VariableKind::frozen;
    }
    /// Whether files of weights hold it.
    bool isWeight() { return isParameter() || getKind() == VariableKind::model_state; }
  }];
}
