// A function, and how it meets the runtime and the variables.

include "ir/named/base.td"
include "mlir/IR/SymbolInterfaces.td"

def FunctionOp : NamedOp<"function", [IsolatedFromAbove, NoTerminator, SingleBlock, Symbol,
                                      NoRegionArguments, HasParent<"ProgramOp">]> {
  let summary = "something that the runtime can call, such as `step`, `evaluate` or `decode`";
  let description = [{
    Its inputs, its outputs and the variables that it writes are the `named.input`, `named.output` and
    `named.assign` ops of its body. It reads a variable at most once.

    It takes its batch in `microbatches`, along the `microbatch_dim` that `split-microbatches` chooses.
    With `short_batches`, a batch may end in padding rows, unless `mixes_rows` gives the place of an op
    that they cannot be kept from. `inline-update` sets `scales_loss` if the update had a loss scale, and
    `plan-arena` sets `arena_bytes`, the memory that a call needs. `overlap-collectives` sets
    `overlap_budget`, the bytes by which it may raise a block's memory.
  }];
  let arguments = (ins SymbolNameAttr:$sym_name,
                       DefaultValuedOptionalAttr<I64Attr, "1">:$microbatches,
                       DefaultValuedOptionalAttr<StrAttr, "\"\"">:$microbatch_dim,
                       UnitAttr:$scales_loss, UnitAttr:$short_batches, OptionalAttr<LocationAttr>:$mixes_rows,
                       OptionalAttr<I64Attr>:$arena_bytes,
                       DefaultValuedOptionalAttr<I64Attr, "0">:$overlap_budget);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "$sym_name attr-dict-with-keyword $region";
  let hasRegionVerifier = 1;
  let extraClassDeclaration = [{
    ProgramOp getProgram();
    /// Null if it trains nothing, and after `inline-update`.
    UpdateOp getUpdate();
    /// With the microbatches as a last mesh dimension, which no rule names.
    Layout getLayoutWithMicrobatches();
  }];
}

class SourceOp<string mnemonic, list<Trait> traits = []> : NamedOp<mnemonic, [Shardable] # traits> {
  let results = (outs NamedType:$result);
  let assemblyFormat = "$name attr-dict `:` qualified(type($result))";
}

def InputOp : SourceOp<"input", [HasParent<"FunctionOp">]> {
  let summary = "a batch of data";
  let description = [{
    `sizes` are the dimensions' sizes before padding and partitioning. The first `example_rank`
    dimensions count examples. Integers index a dimension `indexed` of size `indexed_size`.
    If `limited_by` names a dimension, a row holds at most `most_labels`, its size, labels that count.
    `role` tells the runtime how to make the input from data that does not hold it as it is.

    An input with a `total` is no data. It holds that total, over an evaluation's earlier batches,
    of the output `statistic` that has its name.
  }];
  let arguments = (ins StrAttr:$name, DenseI64ArrayAttr:$sizes,
                       DefaultValuedOptionalAttr<I64Attr, "0">:$example_rank,
                       DefaultValuedOptionalAttr<StrAttr, "\"\"">:$indexed,
                       DefaultValuedOptionalAttr<I64Attr, "0">:$indexed_size,
                       UnitAttr:$label, DefaultValuedOptionalAttr<StrAttr, "\"\"">:$repeats,
                       DefaultValuedOptionalAttr<StrAttr, "\"\"">:$limited_by,
                       DefaultValuedOptionalAttr<I64Attr, "0">:$most_labels,
                       OptionalAttr<DictionaryAttr>:$role,
                       DefaultValuedOptionalAttr<Total, "Total::none">:$total);
  let hasVerifier = 1;
}

def ReadOp : SourceOp<"read", [Pure, HasParent<"FunctionOp">,
                               DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "a variable, as the call finds it";
  let arguments = (ins FlatSymbolRefAttr:$name);
  let extraClassDeclaration = [{
    /// Searches the program. A pass that asks for many passes its own `symbols`.
    VariableOp lookUpVariable();
    VariableOp lookUpVariable(const mlir::SymbolTable& symbols);
  }];
}

def ScalarOp : SourceOp<"scalar", [Pure]> {
  let summary = "a number that the runtime sets for each call, such as the learning rate";
  let arguments = (ins StrAttr:$name);
}

def GradientsOp : NamedOp<"gradients", [Pure, AttrSizedOperandSegments, HasParent<"FunctionOp">]> {
  let summary = "the gradient of a scalar, times `scale`, with respect to each of `values`";
  let arguments = (ins FloatTensor:$loss, Optional<FloatTensor>:$scale,
                       Variadic<FloatTensor>:$values);
  let results = (outs Variadic<FloatTensor>:$gradients);
  let assemblyFormat = [{
    $loss (`times` $scale^)? `by` `(` $values `)` attr-dict `:` functional-type(operands, results)
  }];
  let hasVerifier = 1;
}

def CustomGradientOp : NamedOp<"custom_gradient", [Pure, SingleBlock,
                                                   AllTypesMatch<["value", "result"]>]> {
  let summary = "`value`, whose cotangent the body turns into those of `inputs`";
  let description = [{
    The body takes the result's cotangent, and may read values from outside. `value` gets no
    cotangent. `differentiate` leaves no such op.
  }];
  let arguments = (ins FloatTensor:$value, Variadic<FloatTensor>:$inputs);
  let results = (outs FloatTensor:$result);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    $value `of` `(` $inputs `)` attr-dict `:` functional-type(operands, results) $region
  }];
  let hasRegionVerifier = 1;
}

def CotangentsOp : NamedOp<"cotangents", [Pure, Terminator, HasParent<"CustomGradientOp">]> {
  let arguments = (ins Variadic<FloatTensor>:$values);
  let assemblyFormat = "attr-dict ($values^ `:` qualified(type($values)))?";
}

def UpdateOp : NamedOp<"update", [SingleBlock, NoTerminator, AttrSizedOperandSegments,
                                  HasParent<"FunctionOp">,
                                  DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "where the model ends, and the optimizer begins";
  let description = [{
    It takes a gradient for each of the trained variables `parameters`. If they are gradients of the loss
    times `loss_scale`, the body gets them divided by it. The body runs once, after all microbatches,
    and may read values from outside. The gradient of a table that is trained by rows has only those of
    its `read_rows`.
  }];
  let arguments = (ins FlatSymbolRefArrayAttr:$parameters, Variadic<FloatTensor>:$gradients,
                       Optional<FloatTensor>:$loss_scale);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    $parameters `by` `(` ($gradients^ `:` type($gradients))? `)`
    (`loss_scale` $loss_scale^ `:` type($loss_scale))? attr-dict-with-keyword $region
  }];
  let hasRegionVerifier = 1;
}

defvar InFunction = ParentOneOf<["FunctionOp", "UpdateOp"]>;

def AssignOp : NamedOp<"assign", [Shards<["excludePadding"]>, InFunction,
                                  AllTypesMatch<["variable", "value"]>]> {
  let summary = "gives a variable that the function reads its value for later calls";
  let arguments = (ins NamedType:$variable, NamedType:$value);
  let assemblyFormat = "$variable `=` $value attr-dict `:` qualified(type($value))";
  let hasVerifier = 1;
}

def OutputOp : NamedOp<"output", [Shardable, InFunction]> {
  let summary = "a value that the runtime may read after the call";
  let description = [{
    `name` is that of a gradient's parameter, a metric, a statistic or a prediction. `better` is the
    direction in which a metric improves. A prediction has its `sizes` before padding and partitioning,
    and the names of the `inputs` that it is computed from. `gradient_ids` say which row of its table
    each row of a gradient belongs to.
  }];
  let arguments = (ins Outcome:$outcome, NamedType:$value,
                       DefaultValuedOptionalAttr<StrAttr, "\"\"">:$name,
                       DefaultValuedOptionalAttr<Improvement, "Improvement::unknown">:$better,
                       OptionalAttr<DenseI64ArrayAttr>:$sizes, OptionalAttr<StrArrayAttr>:$inputs);
  let builders = [OpBuilder<(ins "Outcome":$outcome, "mlir::Value":$value,
                                 CArg<"llvm::StringRef", "\"\"">:$name), [{
    build($_builder, $_state, outcome, value, name, Improvement::unknown, nullptr, nullptr);
  }]>];
  let assemblyFormat = "$outcome $value attr-dict `:` qualified(type($value))";
}
