// Ops that turn positions into values, or values into positions.

include "ir/named/base.td"

def IotaOp : NamedOp<"iota", [Pure, Shards<["buildLocal"]>, Fuses<>]> {
  let summary = "0, 1, 2, ... along the result's one dimension";
  let results = (outs IdTensor:$result);
  let assemblyFormat = "attr-dict `:` qualified(type($result))";
  let hasVerifier = 1;
}

def GatherOp : NamedOp<"gather", [Pure, Shards<["getShardingRule", "buildLocal", "excludePadding"]>,
    Fuses<["readsElsewhere"]>, HasDerivative, SameElements<["table", "result"]>]> {
  let summary = "the table's entries at `ids` along `dim`; an id outside it gives zero";
  let arguments = (ins NamedType:$table, IdTensor:$ids, StrAttr:$dim);
  let results = (outs NamedType:$result);
  let hasVerifier = 1;
}

def ScatterOp : NamedOp<"scatter", [Pure, Shards<["getShardingRule", "buildLocal"]>,
    Calls<["getLinearTerms", "getAccumulator", "arrangeOperands"]>]> {
  let summary = "the transpose of `gather`: adds each update at its id, to `base` or to zeros";
  let description = "Only a device's own program has a `base`.";
  let arguments = (ins FloatTensor:$updates, IdTensor:$ids, Optional<FloatTensor>:$base,
                       StrAttr:$dim);
  let results = (outs FloatTensor:$result);
  let hasVerifier = 1;
}

def SortOp : NamedOp<"sort", [Pure, AttrSizedOperandSegments,
    Shards<["getShardingRule", "buildLocal", "excludePadding"]>, Calls<["arrangeOperands"]>]> {
  let summary = "the smallest entries of all the operands, ascending, as many as the result holds";
  let description = "Every device gets the whole result, which covers all microbatches.";
  let arguments = (ins Variadic<IdTensor>:$ids, Optional<KeyTensor>:$scratch);
  let results = (outs IdTensor:$result);
  let hasVerifier = 1;
}

def ReadRowsOp : NamedOp<"read_rows", [Pure, Shards<["getShardingRule", "buildLocal",
    "excludePadding"]>, Fuses<["readsElsewhere"]>, HasDerivative]> {
  let summary = "a variable's rows at `ids` along its first dimension; an id outside it gives zeros";
  let description = [{
    The result stands for the variable in a step that trains only those rows, so no gradient passes on,
    and no pass rounds or gathers the whole table for it. With `only_own`, a device gets zeros for the
    rows of other devices, which is enough to compute the rows that it writes.
  }];
  let arguments = (ins FloatTensor:$table, IdTensor:$ids, UnitAttr:$only_own);
  let results = (outs FloatTensor:$result);
  let hasVerifier = 1;
}

def WriteRowsOp : NamedOp<"write_rows", [Pure, AllTypesMatch<["table", "result"]>,
    Shards<["getShardingRule", "buildLocal", "excludePadding"]>,
    Calls<["getAccumulator", "arrangeOperands"]>]> {
  let summary = "the table with `rows` at `ids`; those that lie within it must all differ";
  let description = "Where the result is assigned to the table, only those rows are written.";
  let arguments = (ins FloatTensor:$table, IdTensor:$ids, FloatTensor:$rows);
  let results = (outs FloatTensor:$result);
  let hasVerifier = 1;
}
