// Ops that move entries without changing them.

include "ir/named/base.td"

def ReshapeOp : NamedOp<"reshape", [Pure, Shards<["getShardingRule", "buildLocal",
    "excludePadding"]>, HasDerivative, SameElements<["x", "result"]>]> {
  let summary = "the same entries, row-major, under other names and sizes";
  let description = "New names may have another layout, so this is where data moves.";
  let arguments = (ins NamedType:$x);
  let results = (outs NamedType:$result);
  let hasVerifier = 1;
  let hasFolder = 1;
  let extraClassDeclaration = [{
    /// Pairs of an operand's and a result's dimension that hold the same positions.
    llvm::SmallVector<std::pair<Dimension, Dimension>> getRenamedDims();
  }];
}

def RegroupOp : NamedOp<"regroup", [Pure, Shards<["getShardingRule", "buildLocal"]>,
    SameElements<["x", "result"]>]> {
  let summary = "renames one dimension, between a parameter and its shards";
  let description = [{
    Unlike those of a reshape, the two dimensions are padded apart, so their sizes may differ.
  }];
  let arguments = (ins NamedType:$x);
  let results = (outs NamedType:$result);
  let hasVerifier = 1;
}

class AlongDimOp<string mnemonic, list<Trait> traits> :
    NamedOp<mnemonic, [Pure, HasDerivative] # traits> {
  let results = (outs NamedType:$result);
  let hasVerifier = 1;
}

defvar ShardsAlongDim = Shards<["getShardingRule", "buildLocal", "excludePadding"]>;

def SliceOp : AlongDimOp<"slice", [ShardsAlongDim]> {
  let summary = "the entries from `start` on along `dim`, as many as the result holds";
  let arguments = (ins NamedType:$x, StrAttr:$dim, I64Attr:$start);
}

def PadOp : AlongDimOp<"pad", [ShardsAlongDim, Fuses<["readsElsewhere"]>]> {
  let summary = "zeros along `dim`, with the operand from `start` on";
  let arguments = (ins NamedType:$x, StrAttr:$dim, I64Attr:$start);
}

def ConcatOp : AlongDimOp<"concat", [Shards<["getShardingRule"]>, Fuses<["readsElsewhere"]>]> {
  let summary = "the operands one after another along `dim`";
  let arguments = (ins Variadic<NamedType>:$parts, StrAttr:$dim);
}

def ShiftOp : AlongDimOp<"shift", [ShardsAlongDim]> {
  let summary = "entry i along `dim` moves to i + offset; zeros fill in, unless entries `wrap`";
  let arguments = (ins NamedType:$x, StrAttr:$dim, I64Attr:$offset, UnitAttr:$wrap);
}
