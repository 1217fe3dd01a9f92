// The loop over microbatches, and its division among stages.

include "ir/spmd/dialect.td"

def PipelineOp : Op<SpmdDialect, "pipeline", [SingleBlock, NoTerminator]> {
  let summary = "runs its tasks for each microbatch";
  let description = [{
    The body's arguments are tensors that the tasks overwrite, and the results are their last
    contents. The first ones start as `inits`; the others are scratch space.

    Without `axes` there is one task, which every device runs for each microbatch in turn. With
    them, each stage of that group follows its own list of `timetable`: see `timetable.h`.
  }];
  let arguments = (ins Variadic<NamedType>:$inits, I64Attr:$microbatches, DenseI64ArrayAttr:$axes,
                       TypedArrayAttrBase<DenseI32ArrayAttr, "each stage's turns">:$timetable);
  let results = (outs Variadic<NamedType>:$results);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    `(` $inits `)` `over` $axes `:` functional-type(operands, results) $region attr-dict
  }];
  let hasRegionVerifier = 1;
  let extraClassDeclaration = [{
    size_t getNumStages() { return std::max<size_t>(getTimetable().size(), 1); }
    std::vector<Turn> getTurns(size_t stage);
    /// How many chunks of a stack come before this one.
    int64_t getPlaceOf(int64_t chunk, size_t stage) {
      return static_cast<int64_t>(chunk * getNumStages() + stage);
    }
  }];
}

def TaskOp : Op<SpmdDialect, "task", [SingleBlock, HasParent<"PipelineOp">]> {
  let summary = "one segment of a microbatch's work";
  let description = [{
    The body takes a part of each tensor: the position along its first dimension that the turn's
    entry of `indices` gives, or with `none` all of it. It ends with new contents for the first parts.

    A task that overwrites the parts that `buffer` picks runs a chunk of layers. Those parts are then
    sent to the next stage, or with `reverse` to the one before.

    A backward segment may have two more tasks, each with a `portion` of its work.
  }];
  let arguments = (ins Variadic<NamedType>:$tensors, TypedArrayAttrBase<PartIndex, "indices">:$indices,
                       I64Attr:$segment, UnitAttr:$reverse, OptionalAttr<Portion>:$portion);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    $segment ($portion^)? `(` $tensors `)` `by` $indices attr-dict-with-keyword (`:` type($tensors)^)? $region
  }];
  let hasRegionVerifier = 1;
  let extraClassDeclaration = [{
    Index getIndex(unsigned part) { return llvm::cast<IndexAttr>(getIndices()[part]).getValue(); }
    /// The body's arguments that `index` picks.
    llvm::SmallVector<mlir::Value> getParts(Index index);
    /// How many parts `index` picks among; 0 if the task does not use it.
    int64_t getNumParts(Index index);
    /// Of the turns that run it.
    Turn::Verb getVerb();
    Turn::Task getKey() { return {static_cast<int32_t>(getSegment()), getVerb()}; }
    mlir::Operation* getFinish() { return getBody()->getTerminator(); }
  }];
}

def FinishOp : Op<SpmdDialect, "finish", [Terminator, HasParent<"TaskOp">]> {
  let arguments = (ins Variadic<NamedType>:$values);
  let assemblyFormat = "attr-dict ($values^ `:` qualified(type($values)))?";
}
