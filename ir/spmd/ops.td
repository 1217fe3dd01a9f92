// Collectives, and a device's place in the mesh.

include "ir/spmd/dialect.td"

class GroupOp<string mnemonic, dag attributes, list<Trait> traits = []> :
    Op<SpmdDialect, mnemonic, [Pure] # traits> {
  let arguments = !con((ins NamedType:$x, DenseI64ArrayAttr:$axes), attributes);
  let results = (outs NamedType:$result);
  let assemblyFormat = "$x `over` $axes attr-dict `:` functional-type(operands, results)";
  let hasVerifier = 1;
}

def AllReduceOp : GroupOp<"all_reduce", (ins)> {
  let summary = "combines the group's partial results";
  let arguments = (ins Reduction:$reduction, NamedType:$x, DenseI64ArrayAttr:$axes);
  let assemblyFormat = [{
    $reduction $x `over` $axes attr-dict `:` functional-type(operands, results)
  }];
}

def AllGatherOp : GroupOp<"all_gather", (ins StrAttr:$dim)> {
  let summary = "concatenates the group's slices along `dim`";
}

def OwnSliceOp : GroupOp<"own_slice", (ins StrAttr:$dim)> {
  let summary = "this device's part along `dim`; nothing is sent";
}

def ReduceScatterOp : GroupOp<"reduce_scatter", (ins StrAttr:$dim)> {
  let summary = "this device's part, along `dim`, of the group's sum";
}

def AllToAllOp : GroupOp<"all_to_all", (ins StrAttr:$split_dim, StrAttr:$concat_dim)> {
  let summary = "splits `split_dim` among the group, and makes `concat_dim` whole";
}

def PermuteOp : GroupOp<"permute", (ins I64Attr:$shift, UnitAttr:$transpose)> {
  let summary = "sends the slice to another device of the group";
  let description = [{
    Device i sends to device i + shift, cyclically. With `transpose`, the group has two axes of one
    size, and device (i, j) exchanges with device (j, i).
  }];
}

def StartOp : Op<SpmdDialect, "start"> {
  let summary = "starts a collective, which goes on beside the ops that follow";
  let description = [{
    It does to each of `tensors`, along its outermost dimension, what the op that `kind` names does.
    Until a `wait` has taken its token, the tensors must stay as they are, and the token and the
    buffers may only be stacked by a scan. A group's exchanges run in the order in which they start.

    A `bucket` sums its tensors in place. If it scatters, only the device's own block of each is then
    known. With `last` it is part of a task, runs only for the last microbatch, and has no wait but
    the end of the pipeline.

    With `ahead`, the tensors are a scan's slices, and each turn's wait already starts the next turn's
    all-gather, into a second buffer. With `by_layer` they are stacks, and only the first layer's
    starts here. Scans take such buffers before their wait, and each turn waits for its own slices. The
    one scan that is no adjoint thereby starts each next layer's.
  }];
  let arguments = (ins CollectiveKind:$kind, Variadic<NamedType>:$tensors, DenseI64ArrayAttr:$axes,
                       DefaultValuedOptionalAttr<Reduction, "named::Reduction::sum">:$reduction,
                       DefaultValuedOptionalAttr<I64Attr, "0">:$shift, UnitAttr:$transpose,
                       UnitAttr:$bucket, UnitAttr:$last, UnitAttr:$ahead, UnitAttr:$by_layer);
  let results = (outs Variadic<NamedType>:$buffers, Token:$token);
  let builders = [OpBuilder<(ins "CollectiveKind":$kind, "mlir::ValueRange":$tensors,
                                 "mlir::TypeRange":$buffers, "llvm::ArrayRef<int64_t>":$axes)>];
  let assemblyFormat = [{
    $kind $tensors `over` $axes attr-dict `:` `(` type($tensors) `)` `->` type(results)
  }];
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    /// The one in its own block. Null if it is waited for after the loop that it is in.
    WaitOp getWait();
    /// The tensors of each call of the runtime's collectives. With `by_layer`, each layer makes them all.
    llvm::SmallVector<mlir::ValueRange> getCalls();
    /// 1 without `by_layer`.
    int64_t getLayers();
    /// With `by_layer`, the scan that starts each next layer's exchange.
    mlir::Operation* getLeadingScan();
  }];
}

def WaitOp : Op<SpmdDialect, "wait", [AttrSizedOperandSegments,
    RangedTypesMatchWith<"each result has its buffer's type", "buffers", "results", "$_self">]> {
  let summary = "the contents of `buffers`, once the exchanges that gave `tokens` are complete";
  let arguments = (ins Variadic<NamedType>:$buffers, Variadic<Token>:$tokens);
  let results = (outs Variadic<NamedType>:$results);
  let assemblyFormat = [{
    $tokens (`for` $buffers^)? attr-dict `:` type($tokens) (`for` type($buffers)^)?
  }];
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    /// The exchange that this starts again for the next turn, if any.
    StartOp getStartAhead();
    /// The exchange of which this waits for one layer, if any.
    StartOp getStartByLayer();
    llvm::SmallVector<StartOp> getStarts();
  }];
}

def CoordinateOp : Op<SpmdDialect, "coordinate", [Pure]> {
  let summary = "this device's position along one mesh dimension";
  let arguments = (ins I64Attr:$axis);
  let results = (outs IdTensor:$result);
  let assemblyFormat = "$axis attr-dict `:` qualified(type($result))";
}
