// What a model says about its settings, beside its program.

include "ir/named/base.td"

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
  let summary = "one of the model's own layout rules, which names `axes` or a `position` in the mesh";
  let arguments = (ins StrAttr:$name, StrArrayAttr:$axes, OptionalAttr<I64Attr>:$position);
  let assemblyFormat = "$name `=` $axes attr-dict";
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

def WholeTableOp : MetadataOp<"whole_table"> {
  let summary = "a table that a row-wise optimizer must update whole, and the reason";
  let arguments = (ins StrAttr:$name, StrAttr:$value);
}
