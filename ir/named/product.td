// Matrix products.

include "ir/named/base.td"

def EinsumOp : NamedOp<"einsum",
    [Pure, Shards<["getShardingRule", "excludePadding"]>, HasDerivative,
     Calls<["getMultiplicands", "getRoundedResults", "canSkipRounding", "getLinearTerms",
            "getAccumulator", "arrangeOperands"]>]> {
  let summary = "multiplies two tensors, and sums the dimensions that the result lacks";
  let description = [{
    Each dimension occurs in at least two of the three tensors. Sums accumulate in f32. Only a device's
    own program has a `bias`, which is added before rounding. It is a whole tensor, or one row.
  }];
  let arguments = (ins FloatTensor:$x, FloatTensor:$y, Optional<FloatTensor>:$bias);
  let results = (outs FloatTensor:$result);
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    Dims getReducedDims() { return without(dimsOf(getX()), dimsOf(getResult())); }
    /// The dimensions of a row of the result, as the kernel writes it.
    Dims getRowDims();
    /// Whether the kernel's batch has one product.
    bool isOneMatrix();
    /// Whether a `fused_einsum` could also sum `factor` to `kept`.
    bool canSum(mlir::OpOperand& factor, DimsRef kept);
  }];
}

def FusedEinsumOp : NamedOp<"fused_einsum",
    [Pure, AttrSizedOperandSegments, Calls<["getMultiplicands", "getAccumulator"]>]> {
  let summary = "an einsum of one 16-bit matrix by another, whose kernel does one more thing";
  let description = [{
    With `gelu`, the result is GELU of the product and its bias, and `second`, if any, is that
    argument. With `gelu_gradient`, the result is the product times GELU's derivative at `argument`.
    With `sums`, `second` is one factor, summed over the dimensions that the product sums.
  }];
  let arguments = (ins Epilogue:$epilogue, FloatTensor:$x, FloatTensor:$y,
                       Optional<FloatTensor>:$bias, Optional<FloatTensor>:$argument);
  let results = (outs FloatTensor:$result, Optional<FloatTensor>:$second);
  let assemblyFormat = [{
    $epilogue $x `,` $y (`,` $bias^)? (`at` $argument^)? attr-dict
    `:` functional-type(operands, results)
  }];
  let hasVerifier = 1;
}
