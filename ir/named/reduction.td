// Ops that combine the entries along some dimensions.

include "ir/named/base.td"

def ReduceOp : NamedOp<"reduce",
    [Pure, Shards<["getShardingRule"]>, HasDerivative, SameElements<["x", "result"]>]> {
  let summary = "reduces the dimensions that the result lacks";
  let arguments = (ins Reduction:$reduction, NamedType:$x);
  let results = (outs NamedType:$result);
  let assemblyFormat = "$reduction $x attr-dict `:` functional-type(operands, results)";
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    Dims getReducedDims() { return without(dimsOf(getX()), dimsOf(getResult())); }
  }];
}

def EinsumOp : NamedOp<"einsum",
    [Pure, Shards<["getShardingRule", "excludePadding"]>, HasDerivative]> {
  let summary = "multiplies two tensors, and sums the dimensions that the result lacks";
  let description = [{
    Each dimension occurs in at least two of the three tensors. Sums accumulate in f32. Only a device's
    own program has a `bias`, which is added before rounding. On a CPU it has the result's type.
  }];
  let arguments = (ins FloatTensor:$x, FloatTensor:$y, Optional<FloatTensor>:$bias);
  let results = (outs FloatTensor:$result);
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    Dims getReducedDims() { return without(dimsOf(getX()), dimsOf(getResult())); }
  }];
}
