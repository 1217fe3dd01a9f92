// Matrix products.

include "ir/named/base.td"

def EinsumOp : NamedOp<"einsum",
    [Pure, Shards<["getShardingRule", "excludePadding"]>, HasDerivative,
     Calls<["getMultiplicands", "getRoundedResults", "canSkipRounding", "getLinearTerms",
            "getAccumulator", "arrangeOperands"]>]> {
  let summary = "multiplies two tensors, and sums the dimensions that the result lacks";
  let description = [{
    Each dimension occurs in at least two of the three tensors. Sums accumulate in f32. Only a device's
    own program has a `bias`, which is added before rounding. It is a whole tensor, or if the target
    has `product_bias`, one row.
  }];
  let arguments = (ins FloatTensor:$x, FloatTensor:$y, Optional<FloatTensor>:$bias);
  let results = (outs FloatTensor:$result);
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    Dims getReducedDims() { return without(dimsOf(getX()), dimsOf(getResult())); }
    /// The dimensions of a row of the result, as the kernel writes it.
    Dims getRowDims();
  }];
}
