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
