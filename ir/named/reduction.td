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

def PartialReduceOp : NamedOp<"partial_reduce", [Pure, SameElements<["x", "result"]>]> {
  let summary = "a reduction in parts, which the result's first dimension counts";
  let description = [{
    Each entry of `x` goes into one part, and the kernel chooses which. Only a device's own program has
    this op.
  }];
  let arguments = (ins Reduction:$reduction, NamedType:$x);
  let results = (outs NamedType:$result);
  let assemblyFormat = "$reduction $x attr-dict `:` functional-type(operands, results)";
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    Dimension getParts() { return dimsOf(getResult()).front(); }
    DimsRef getKeptDims() { return dimsOf(getResult()).drop_front(); }
    Dims getReducedDims() { return without(dimsOf(getX()), getKeptDims()); }
  }];
}

class WholeReductionOp<string mnemonic> : NamedOp<mnemonic, [Pure]> {
  let description = [{
    It stays one op until `expand-reductions`, so that evaluation can take it over all the data.
  }];
  let arguments = (ins FloatTensor:$x);
  let results = (outs FloatTensor:$result);
  let hasVerifier = 1;
}

def MeanOp : WholeReductionOp<"mean"> {
  let summary = "the mean over the dimensions that the result lacks";
}

def LogSumExpOp : WholeReductionOp<"logsumexp"> {
  let summary = "the logarithm of the sum of exponentials, over the dimensions that the result lacks";
}

def StatisticOp : NamedOp<"statistic", [Pure, AllTypesMatch<["x", "result"]>]> {
  let summary = "marks what an evaluation has reduced over one batch's examples";
  let description = [{
    `total` says how the batches' values combine to the whole data's. With `none` they do not, and a
    metric that reads one is averaged over the batches.
  }];
  let arguments = (ins Total:$total, NamedType:$x);
  let results = (outs NamedType:$result);
  let assemblyFormat = "$total $x attr-dict `:` qualified(type($x))";
}
