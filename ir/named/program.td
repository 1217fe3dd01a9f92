// A training step, and how it meets the runtime.

include "ir/named/base.td"

def ProgramOp : NamedOp<"program", [IsolatedFromAbove, NoTerminator, SingleBlock,
                                    NoRegionArguments, HasParent<"mlir::ModuleOp">]> {
  let summary = "one training step, with the mesh and layout that it is compiled for";
  let description = [{
    `mesh` and `layout` are in Mesh TensorFlow's syntax. `follows` maps a dimension to the one whose
    rules it takes when it has none. `padded` lists the dimensions to pad up to the mesh.
    Products and attention work in `precision`, and gradients travel in `reduce_precision`.
    `microbatches` divide `microbatch_dim`, which `split-microbatches` chooses.
  }];
  let arguments = (ins StrAttr:$model,
                       DefaultValuedOptionalAttr<StrAttr, "\"\"">:$mesh,
                       DefaultValuedOptionalAttr<StrAttr, "\"\"">:$layout,
                       OptionalAttr<DictionaryAttr>:$follows,
                       OptionalAttr<StrArrayAttr>:$padded,
                       DefaultValuedOptionalAttr<StrAttr, "\"\"">:$optional_name_prefix,
                       DefaultValuedOptionalAttr<StrAttr, "\"\"">:$optimizer,
                       DefaultValuedOptionalAttr<Precision, "Precision::f32">:$precision,
                       DefaultValuedOptionalAttr<Precision, "Precision::f32">:$reduce_precision,
                       DefaultValuedOptionalAttr<BoolAttr, "false">:$gpu,
                       DefaultValuedOptionalAttr<BoolAttr, "false">:$evaluates,
                       DefaultValuedOptionalAttr<I64Attr, "1">:$microbatches,
                       DefaultValuedOptionalAttr<StrAttr, "\"\"">:$microbatch_dim,
                       DefaultValuedOptionalAttr<I64Attr, "1">:$interleave,
                       DefaultValuedOptionalAttr<I64Attr, "0">:$zero,
                       DefaultValuedOptionalAttr<Recompute, "Recompute::none">:$recompute);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "$model attr-dict-with-keyword $region";
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    Layout parseLayout();
    /// With the microbatches as a last mesh dimension, which no rule names.
    Layout parseLayoutWithMicrobatches();
    /// Small gradients would vanish in f16.
    bool scalesLoss() {
      return getPrecision() == Precision::f16 || getReducePrecision() == Precision::f16;
    }
  }];
}

class SourceOp<string mnemonic, list<Trait> traits = []> : NamedOp<mnemonic, [Shardable] # traits> {
  let results = (outs NamedType:$result);
  let assemblyFormat = "$name attr-dict `:` qualified(type($result))";
}

def InputOp : SourceOp<"input", [HasParent<"ProgramOp">]> {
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

def VariableOp : SourceOp<"variable", [HasParent<"ProgramOp">]> {
  let summary = "a parameter, or the optimizer's `state`, as the step finds it";
  let description = [{
    `sizes` are as for an input. A `stacked` variable is stored as one tensor for each position
    along its first dimension. `a` and `b` are the arguments of the initial distribution.
  }];
  let arguments = (ins StrAttr:$name, DenseI64ArrayAttr:$sizes,
                       DefaultValuedOptionalAttr<DenseI64ArrayAttr, "{}">:$stored_shape,
                       UnitAttr:$stacked, UnitAttr:$state,
                       DefaultValuedOptionalAttr<Distribution, "Distribution::constant">:$initial,
                       DefaultValuedOptionalAttr<F64Attr, "0">:$a,
                       DefaultValuedOptionalAttr<F64Attr, "0">:$b);
  let hasVerifier = 1;
}

def ScalarOp : SourceOp<"scalar", [Pure]> {
  let summary = "a number that the runtime sets for each step, such as the learning rate";
  let arguments = (ins StrAttr:$name);
}

def GradientsOp : NamedOp<"gradients", [Pure, HasParent<"ProgramOp">]> {
  let summary = "the gradient of a scalar with respect to each of `values`";
  let arguments = (ins FloatTensor:$loss, Variadic<FloatTensor>:$values);
  let results = (outs Variadic<FloatTensor>:$gradients);
  let hasVerifier = 1;
}

def AssignOp : NamedOp<"assign", [Shards<["excludePadding"]>, HasParent<"ProgramOp">,
                                  AllTypesMatch<["variable", "value"]>]> {
  let summary = "gives a variable its value for the next step";
  let arguments = (ins NamedType:$variable, NamedType:$value);
  let assemblyFormat = "$variable `=` $value attr-dict `:` qualified(type($value))";
  let hasVerifier = 1;
}

def OutputOp : NamedOp<"output", [Shardable, HasParent<"ProgramOp">]> {
  let summary = "a value that the runtime may read after the step";
  let description = [{
    `variable` names a gradient's parameter, a metric, a statistic or a prediction. `better` is the
    direction in which a metric improves.
  }];
  let arguments = (ins Outcome:$outcome, NamedType:$value,
                       DefaultValuedOptionalAttr<StrAttr, "\"\"">:$variable,
                       DefaultValuedOptionalAttr<Improvement, "Improvement::unknown">:$better);
  let assemblyFormat = "$outcome $value attr-dict `:` qualified(type($value))";
}

class MetadataOp<string mnemonic> : NamedOp<mnemonic, [HasParent<"mlir::ModuleOp">]> {
  let assemblyFormat = "$name `=` $value attr-dict";
}

def DeclareOp : MetadataOp<"declare"> {
  let summary = "a dimension or setting that `--set` can change, and where its value came from";
  let arguments = (ins StrAttr:$name, StrAttr:$value, StrAttr:$origin, UnitAttr:$dimension);
}

def SettingOp : MetadataOp<"setting"> {
  let summary = "a value without a config key, which weights and checkpoints record";
  let description = [{
    `others` are values to try, to learn whether the loss depends on it. With none, it does.
  }];
  let arguments = (ins StrAttr:$name, StrAttr:$value, StrArrayAttr:$others);
}

def DefaultRuleOp : MetadataOp<"default_rule"> {
  let summary = "one of the model's own layout rules; `value` is a position if `by_position`";
  let arguments = (ins StrAttr:$name, StrAttr:$value, UnitAttr:$by_position);
}

def ConfigOp : MetadataOp<"config"> {
  let summary = "a key of the config.json that is saved with the weights; values are JSON";
  let description = [{
    `paths` has, for each spelling of the key, the names that lead to it from the config's root.
    Keys are saved in order, so a later one may overwrite an earlier one, or a part of it.
    `synonyms` are other spellings of the value.
  }];
  let arguments = (ins StrAttr:$name, StrAttr:$value, StrAttr:$implied,
                       TypedArrayAttrBase<StrArrayAttr, "lists of names">:$paths,
                       UnitAttr:$must_match, OptionalAttr<StrArrayAttr>:$synonyms);
}
