// Products in which each row picks its own matrix, as a token does its expert.

include "ir/named/base.td"

def RoutedProductOp : NamedOp<"routed_product",
    [Pure, Shards<["getShardingRule", "buildLocal", "excludePadding"]>, HasDerivative,
     Calls<["getMultiplicands", "getRoundedResults", "canSkipRounding", "getLinearTerms",
            "arrangeOperands"]>, SameElements<["x", "table"]>]> {
  let summary = "multiplies each row of `x` by the table's matrix at its id along `dim`";
  let description = [{
    The dimensions of `ids` count the rows. The others of `x` are summed, and the table has them too.
    An id outside `dim` gives zeros.

    A device has the rows whose ids lie in its share of `dim`. With `keeps_result`, its other rows stay
    zero instead of being summed over the devices, and with `keeps_cotangent`, so do those of `x`'s
    cotangent. In a device's own program, `ways` devices share the rows.
  }];
  let arguments = (ins FloatTensor:$x, FloatTensor:$table, IdTensor:$ids, Variadic<NamedType>:$scratch,
                       StrAttr:$dim, UnitAttr:$keeps_result, UnitAttr:$keeps_cotangent,
                       DefaultValuedOptionalAttr<I64Attr, "1">:$ways);
  let results = (outs FloatTensor:$result);
  let hasVerifier = 1;
}

def RoutedOuterProductOp : NamedOp<"routed_outer_product",
    [Pure, Shards<["getShardingRule", "buildLocal", "excludePadding"]>,
     Calls<["getMultiplicands", "getLinearTerms", "arrangeOperands"]>, SameElements<["x", "y"]>]> {
  let summary = "the table's cotangent: at each id, the sum of its rows of `x` times those of `y`";
  let arguments = (ins FloatTensor:$x, FloatTensor:$y, IdTensor:$ids, Variadic<NamedType>:$scratch,
                       StrAttr:$dim, DefaultValuedOptionalAttr<I64Attr, "1">:$ways);
  let results = (outs FloatTensor:$result);
  let hasVerifier = 1;
}
