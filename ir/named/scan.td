// A loop along one dimension.

include "ir/named/base.td"

def ScanOp : NamedOp<"scan", [RecursiveMemoryEffects, AttrSizedOperandSegments, SingleBlock,
                              Shards<["getShardingRule", "excludePadding"]>]> {
  let summary = "runs its body once for each position along `dim`";
  let description = [{
    The body takes the carried values, then one slice of each of `stacks`, whose first dimension is
    `dim`. It yields the next carried values, then a slice of each further result. It may read
    values from outside, and hold other scans. With `reverse` it starts at the last position.
    It is the `adjoint` of the scan before it in its block that has its `id`, if it differentiates that.

    `kind` says what the positions are. Only the layers of an outermost scan can be split, and a
    device's scan is then one stage of a pipeline. If the stages share them only after padding, the
    whole stack has `unpadded` layers. A stage skips the others, and leaves their results undefined.
  }];
  let arguments = (ins LoopKind:$kind, Variadic<NamedType>:$inits, Variadic<NamedType>:$stacks,
                       StrAttr:$dim, I64Attr:$size, I64Attr:$id, UnitAttr:$reverse,
                       UnitAttr:$adjoint, OptionalAttr<I64Attr>:$unpadded);
  let results = (outs Variadic<NamedType>:$results);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    $kind `carry` `(` $inits `)` `over` `(` $stacks `)` attr-dict
    `:` functional-type(operands, results) $region
  }];
  let hasRegionVerifier = 1;
  let hasCanonicalizeMethod = 1;
  let extraClassDeclaration = [{
    /// A scan whose body has its arguments, and is otherwise empty.
    static ScanOp createEmpty(mlir::ImplicitLocOpBuilder& b, LoopKind kind, Dimension dim,
                              mlir::ValueRange inits, int64_t id);

    bool canBePipeline();
    /// How often the body runs in the chunk that is at `place` along the whole pipeline.
    int64_t getTurnsAt(int64_t place);

    Dimension getDimension() { return {getDimAttr(), getSizeAttr().getInt()}; }
    unsigned getNumCarried() { return getInits().size(); }
    mlir::ValueRange getCarried() { return getBody()->getArguments().take_front(getNumCarried()); }
    mlir::ValueRange getSlices() { return getBody()->getArguments().drop_front(getNumCarried()); }
    mlir::Operation* getYield() { return getBody()->getTerminator(); }

    /// The body's slice of `stack`, which becomes an operand if it is not one.
    mlir::Value sliceOf(mlir::Value stack);
    /// Replaces this scan by one that also carries `inits`, unchanged, after the other values.
    ScanOp alsoCarrying(mlir::RewriterBase& rewriter, mlir::ValueRange inits);
    /// Replaces this scan by one that also stacks `values` of the body, as its last results.
    ScanOp alsoStacking(mlir::RewriterBase& rewriter, mlir::ValueRange values);
  }];
}

def YieldOp : NamedOp<"yield", [Pure, Terminator, HasParent<"ScanOp">]> {
  let arguments = (ins Variadic<NamedType>:$values);
  let assemblyFormat = "attr-dict ($values^ `:` qualified(type($values)))?";
}
