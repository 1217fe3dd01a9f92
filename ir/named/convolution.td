// Ops that slide a window over up to three dimensions, which keep their names as their sizes change.

include "ir/named/base.td"

def Windows : TypedArrayAttrBase<WindowAttr, "one to three windows">;

defvar ShardsWindows = Shards<["getShardingRule", "buildLocal", "excludePadding"]>;

def ConvolutionOp : NamedOp<"convolution",
    [Pure, ShardsWindows, HasDerivative, SameElements<["x", "y"]>,
     Calls<["getMultiplicands", "getRoundedResults", "canSkipRounding", "getLinearTerms",
            "arrangeOperands"]>]> {
  let summary = "one of a convolution's three tensors, from the two others";
  let description = [{
    Consider the sum of input times filter times output, in which each of `windows` ties a position of
    the output and a tap of the filter to a position of the input. The result is its derivative by the
    tensor that the op `gives`, and `x` and `y` are the others, in that order. So `output` is a
    convolution, `input` a transposed one, and `filter` a filter's gradient.

    Every dimension that no window names occurs in at least two of the three tensors. One that occurs
    in all counts groups.
  }];
  let arguments = (ins ConvolutionPart:$gives, FloatTensor:$x, FloatTensor:$y,
                       Optional<FloatTensor>:$workspace, Windows:$windows);
  let results = (outs FloatTensor:$result);
  let assemblyFormat = "$gives operands attr-dict `:` functional-type(operands, results)";
  let hasVerifier = 1;
}

def MaxPoolOp : NamedOp<"max_pool", [Pure, ShardsWindows, HasDerivative,
                                     Calls<["arrangeOperands"]>]> {
  let summary = "the largest entry of each window, and the first of its taps that has it";
  let description = "Taps count in row-major order. NaN is larger than any number.";
  let arguments = (ins FloatTensor:$x, Windows:$windows);
  let results = (outs FloatTensor:$result, IdTensor:$taps);
  let hasVerifier = 1;
}

def MaxPoolGradientOp : NamedOp<"max_pool_gradient",
    [Pure, ShardsWindows, Calls<["getLinearTerms", "arrangeOperands"]>]> {
  let summary = "adds each entry of `g` at the position of its window that `taps` names";
  let arguments = (ins FloatTensor:$g, IdTensor:$taps, Windows:$windows);
  let results = (outs FloatTensor:$result);
  let hasVerifier = 1;
}
