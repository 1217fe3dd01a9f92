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

class InFlightOp<string mnemonic> : Op<SpmdDialect, mnemonic, [RangedTypesMatchWith<
    "each result has its operand's type", "tensors", "results", "$_self">]> {
  let results = (outs Variadic<NamedType>:$results);
}

def StartBucketOp : InFlightOp<"start_bucket"> {
  let summary = "starts one all-reduce that sums several tensors in place";
  let description = "A result may only be stacked by a scan until a `wait` has taken it.";
  let arguments = (ins Variadic<FloatTensor>:$tensors, DenseI64ArrayAttr:$axes);
  let assemblyFormat = "$tensors `over` $axes attr-dict `:` type($tensors)";
  let hasVerifier = 1;
}

def WaitOp : InFlightOp<"wait"> {
  let summary = "the tensors of started buckets, once their sums are complete";
  let arguments = (ins Variadic<NamedType>:$tensors);
  let assemblyFormat = "$tensors attr-dict `:` type($tensors)";
}

def GatherAheadOp : Op<SpmdDialect, "gather_ahead", [Pure]> {
  let summary = "all-gathers a scan's slices, each of which travels during the layer before";
  let description = "Each result has room for two layers, and grows its operand's outermost size.";
  let arguments = (ins Variadic<NamedType>:$slices, DenseI64ArrayAttr:$axes);
  let results = (outs Variadic<NamedType>:$results);
  let assemblyFormat = "$slices `over` $axes attr-dict `:` functional-type(operands, results)";
  let hasVerifier = 1;
}

def CoordinateOp : Op<SpmdDialect, "coordinate", [Pure]> {
  let summary = "this device's position along one mesh dimension";
  let arguments = (ins I64Attr:$axis);
  let results = (outs IdTensor:$result);
  let assemblyFormat = "$axis attr-dict `:` qualified(type($result))";
}
