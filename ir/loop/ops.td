include "ir/named/types.td"
include "mlir/IR/SymbolInterfaces.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def LoopDialect : Dialect {
  let name = "loop";
  let cppNamespace = "::meshc::loop";
  let summary = "Fused kernels, as scalar code that either target can vectorise";
  let description = [{
    A kernel's body computes one row, and rows are independent. Within a row, a sweep visits the
    columns and may reduce them. Bodies hold `arith` and `math` ops on scalars.
  }];
  let dependentDialects = ["mlir::arith::ArithDialect", "mlir::math::MathDialect"];
}

class LoopOp<string mnemonic, list<Trait> traits = []> : Op<LoopDialect, mnemonic, traits>;

def KernelOp : LoopOp<"kernel", [IsolatedFromAbove, Symbol, NoTerminator, SingleBlock,
                                 HasParent<"named::ProgramOp">]> {
  let summary = "runs its body once for each position in `rows`";
  let description = [{
    The body takes `inputs` buffers that it reads, then those that it writes, then an index for each
    of `rows`. All sweeps cover `columns`. With `column_lanes`, neighbours in memory differ in the
    last column, so that is the index to spread over vector lanes; otherwise it is the last row.

    With several `parts`, it reduces in parts. Without `column_lanes`, the first row index then picks
    a part of the columns, which is all that the sweeps cover. With `column_lanes`, the rows are
    divided into parts for `loop.accumulate`.
  }];
  let arguments = (ins SymbolNameAttr:$sym_name, I64Attr:$inputs, DenseI64ArrayAttr:$rows,
                       DenseI64ArrayAttr:$columns, UnitAttr:$column_lanes,
                       DefaultValuedOptionalAttr<I64Attr, "1">:$parts);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "$sym_name `rows` $rows `columns` $columns attr-dict-with-keyword $region";
  let hasRegionVerifier = 1;
  let extraClassDeclaration = [{
    mlir::Block::BlockArgListType getBuffers() {
      return getBody()->getArguments().drop_back(getRows().size());
    }
    mlir::Block::BlockArgListType getRowIndices() {
      return getBody()->getArguments().take_back(getRows().size());
    }
    bool dividesColumns() { return getParts() > 1 && !getColumnLanes(); }
    bool dividesRows() { return getParts() > 1 && getColumnLanes(); }
    /// Whether output number `output` may share its memory with input number `input`.
    bool canOverwrite(unsigned input, unsigned output);
  }];
}

def SweepOp : LoopOp<"sweep", [RecursiveMemoryEffects, SingleBlock, HasParent<"KernelOp">]> {
  let summary = "runs its body for each column, and reduces what that yields";
  let arguments = (ins TypedArrayAttrBase<Reduction, "reductions">:$reductions);
  let results = (outs Variadic<AnyTypeOf<[F32, I32]>>:$results);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "$reductions (`:` type($results)^)? attr-dict-with-keyword $region";
  let hasRegionVerifier = 1;
  let extraClassDeclaration = [{
    named::Reduction getReduction(unsigned result) {
      return llvm::cast<named::ReductionAttr>(getReductions()[result]).getValue();
    }
  }];
}

def YieldOp : LoopOp<"yield", [Pure, Terminator, HasParent<"SweepOp">]> {
  let arguments = (ins Variadic<AnyType>:$values);
  let assemblyFormat = "attr-dict ($values^ `:` type($values))?";
}

class ElementOfBuffer<string name> : TypesMatchWith<"the value is an element of the buffer",
    "buffer", name, "::llvm::cast<::mlir::MemRefType>($_self).getElementType()">;

def LoadOp : LoopOp<"load", [AttrSizedOperandSegments, ElementOfBuffer<"result">]> {
  let summary = "buffer[offset + indices . strides], or zero, without a read, if not `condition`";
  let arguments = (ins Arg<AnyMemRef, "", [MemRead]>:$buffer, Variadic<Index>:$indices,
                       Optional<I1>:$condition, DenseI64ArrayAttr:$strides,
                       DefaultValuedOptionalAttr<I64Attr, "0">:$offset);
  let results = (outs AnyType:$result);
  let assemblyFormat = [{
    $buffer `[` $indices `]` `by` $strides (`if` $condition^)? attr-dict `:` type($buffer)
  }];
  let hasVerifier = 1;
}

def StoreOp : LoopOp<"store", [ElementOfBuffer<"value">]> {
  let summary = "buffer[indices . strides] = value";
  let arguments = (ins AnyType:$value, Arg<AnyMemRef, "", [MemWrite]>:$buffer,
                       Variadic<Index>:$indices, DenseI64ArrayAttr:$strides);
  let assemblyFormat = "$value `,` $buffer `[` $indices `]` `by` $strides attr-dict `:` type($buffer)";
  let hasVerifier = 1;
}

def AccumulateOp : LoopOp<"accumulate", [HasParent<"SweepOp">]> {
  let summary = "buffer[part][column] becomes the sum of `value` over the rows of this part";
  let arguments = (ins F32:$value, Arg<AnyMemRef, "", [MemWrite]>:$buffer);
  let assemblyFormat = "$value `,` $buffer attr-dict `:` type($buffer)";
}

def RandomOp : LoopOp<"random", [Pure]> {
  let summary = "the uniform number in [0, 1) at `index` of stream `id` under `key`";
  let arguments = (ins I64:$key, AnyTypeOf<[I32, I64]>:$index, I64Attr:$id);
  let results = (outs F32:$result);
  let assemblyFormat = "$key `,` $index attr-dict `:` type($index)";
}

def LaunchOp : LoopOp<"launch", [Pure, DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "runs a kernel on tensors";
  let arguments = (ins FlatSymbolRefAttr:$kernel, Variadic<NamedType>:$inputs);
  let results = (outs Variadic<NamedType>:$outputs);
  let assemblyFormat = "$kernel `(` $inputs `)` attr-dict `:` functional-type(operands, results)";
  let extraClassDeclaration = "KernelOp lookUpKernel();";
}

def CopyOp : LoopOp<"copy", [AllTypesMatch<["x", "result"]>]> {
  let summary = "a dense tensor again, in a buffer of its own";
  let arguments = (ins NamedType:$x);
  let results = (outs NamedType:$result);
  let assemblyFormat = "$x attr-dict `:` qualified(type($x))";
}
