include "mlir/Pass/PassBase.td"

class ProgramPass<string flag> : Pass<flag, "::meshc::named::ProgramOp">;
class ModulePass<string flag> : Pass<flag, "::mlir::ModuleOp">;

def MaskPaddingRows : ProgramPass<"mask-padding-rows"> {
  let summary = "Keeps the rows that complete an evaluation's last batch out of every result";
  let description = [{
    An op that reads across rows first selects a neutral value in the padding rows, and a mean
    divides by the true count. Each reduction that leaves no rows becomes a `named.statistic`. Where
    padding cannot be kept out, as of a roll, the program is marked as taking only full batches.
  }];
}

def TotalMetrics : ProgramPass<"total-metrics"> {
  let summary = "Makes each metric a function of the whole data's statistics";
  let description = [{
    Each statistic that a metric reads becomes an output, and is combined with an input that holds
    its total over the earlier batches. After the last batch the metrics are thus the whole data's.
    Rows that read a statistic still get their own batch's. No `named.statistic` is left.
  }];
}

def ExpandReductions : ProgramPass<"expand-reductions"> {
  let summary = "Writes `named.mean` and `named.logsumexp` in terms of `named.reduce`";
}

def Differentiate : ProgramPass<"differentiate"> {
  let summary = "Expands `named.gradients` by reverse-mode differentiation";
  let description = [{
    Each op gives its own derivative. A scan gets a reverse scan whose body first repeats the
    forward body from the stacked carried values; `save-activations` later decides what to keep.
    No derivative is taken of a value that the loss does not depend on, in whichever layers that is so.
    If the program scales its loss, the gradients are divided by the scale again.
  }];
}

def ShardState : ProgramPass<"shard-state"> {
  let summary = "ZeRO: splits each parameter, and its update, over the axes of the batch";
  let description = [{
    One dimension of each parameter gets a new name and rule, and is padded if it has to be. The
    model reads the parameter through `named.regroup`: once a step, or at stage 3 in each layer.
  }];
}

def PadDimensions : ProgramPass<"pad-dimensions"> {
  let summary = "Grows the program's `padded` dimensions until the mesh divides them";
  let description = [{
    Runs after differentiation. A dimension that is renamed to or from a padded one grows with it.
    Every op is made to ignore the new entries, and the pass fails where one cannot.
  }];
}

def ValidateLayout : ProgramPass<"validate-layout"> {
  let summary = "Checks every tensor and op against the mesh and layout";
  let description = "Reports each cause once, in Mesh TensorFlow's words, and changes nothing.";
}

def PruneScans : ProgramPass<"prune-scans"> {
  let summary = "Drops the values that a scan carries or stacks for nothing";
  let description = [{
    A value that only a metric reads then costs the training step nothing, and cannot keep
    microbatches from taking its examples apart.
  }];
}

def SplitMicrobatches : ProgramPass<"split-microbatches"> {
  let summary = "Turns the global program into that of one microbatch";
  let description = [{
    The examples are partitioned over one more mesh dimension. Afterwards the update reads the
    microbatches only through all-reduces over it, none of which is inside a scan. Ops that are
    linear in such a sum take each microbatch's own part of it. The pass fails where a microbatch
    would need any more of what the model computes from the others.
  }];
  let dependentDialects = ["spmd::SpmdDialect"];
}

def Partition : ProgramPass<"partition"> {
  let summary = "Turns the global program into the one that each device runs";
  let description = [{
    Needs a valid layout. Afterwards types are those of slices, positions are global through
    `spmd.coordinate`, and each partial result is reduced straight away.
  }];
  let dependentDialects = ["spmd::SpmdDialect"];
}

def NestConcats : ProgramPass<"nest-concats"> {
  let summary = "Turns a concat of many parts, or a sum of many pads, into a tree of small concats";
  let description = [{
    A kernel looks at every part for each entry. Slicing a tensor into n positions, as an unrolled
    recurrence does, would otherwise take time that grows with the square of n. A few pads
    that fill their sum become a concat too.
  }];
}

def ApplyPrecision : ProgramPass<"apply-precision"> {
  let summary = "Makes products and attention take and give the program's `precision`";
  let description = [{
    Products that give a parameter's gradient stay f32, as does all other arithmetic. Casts move so
    that views and collectives carry 16 bits, and a stacked parameter is rounded once, before its scan.
  }];
}

def HoistInvariants : ProgramPass<"hoist-invariants"> {
  let summary = "Moves what is the same for every layer in front of its scan";
  let description = "After CSE, a scan and its reverse scan then read the very same outer values.";
}

def SaveActivations : ProgramPass<"save-activations"> {
  let summary = "Chooses what a scan keeps for its reverse scan";
  let description = [{
    No product, reduction or collective but an all-gather is repeated, and unless the program
    recomputes selectively, the operands of the backward products are kept. Within that, the pass
    keeps the fewest bytes, by a minimum cut. With full recomputation it keeps nothing.
  }];
}

def MergeReductions : ProgramPass<"merge-reductions"> {
  let summary = "Defers all-reduces past linear ops, and adds partial sums before reducing them";
  let description = "No rewrite sends more than before.";
}

def FormReduceScatter : ProgramPass<"form-reduce-scatter"> {
  let summary = "Reduces only the part of a sum that each device keeps";
  let description = "An own slice moves up through elementwise ops to meet its all-reduce.";
}

def DeferSums : ProgramPass<"defer-sums"> {
  let summary = "Moves all-reduces out of a scan, if their results are summed over microbatches";
  let description = "Gradients then travel once a step, however many microbatches there are.";
}

def FormPipeline : ProgramPass<"form-pipeline"> {
  let summary = "Puts the microbatches in a loop, and divides its work among the stages";
  let description = [{
    An all-reduce over the microbatches becomes an accumulator. One that the microbatches themselves
    read, such as a count of labels, gets an earlier loop.
  }];
}

def GatherAhead : ProgramPass<"gather-ahead"> {
  let summary = "Gathers each layer's parameters while the layer before it runs";
  let description = "Runs after `pack-collectives`.";
}

def PackCollectives : ProgramPass<"pack-collectives"> {
  let summary = "Makes each collective work along its operand's outermost dimension";
  let description = [{
    Back ends exchange contiguous blocks. The transposes that this adds fuse with their neighbours.
    An own slice becomes a gather at the device's index.
  }];
}

def BucketGradients : ProgramPass<"bucket-gradients"> {
  let summary = "Sums gradients in buckets that travel while the backward pass goes on";
  let description = [{
    A bucket starts when it is full or its layer ends, in the program's `reduce_precision`, and is
    waited for where the update first reads a gradient.
  }];
  let dependentDialects = ["spmd::SpmdDialect"];
}

def WidenLibraryCalls : ProgramPass<"widen-library-calls"> {
  let summary = "Runs a CPU's 16-bit products and attention in f32, between casts";
  let description = "Their operands and results are rounded, kept and sent as on a GPU.";
}

def AccumulateScatters : ProgramPass<"accumulate-scatters"> {
  let summary = "Scatters into the tensor that the result would be added to";
  let description = "A tied embedding then has one gradient buffer, not three.";
}

def SplitReductions : ProgramPass<"split-reductions"> {
  let summary = "Reduces a large tensor to few results in two stages";
  let description = "The first stage has rows for every core.";
}

def ArrangeOperands : ProgramPass<"arrange-operands"> {
  let summary = "Copies operands whose strides the library kernels cannot take";
  let description = [{
    Slices and reshapes are views. Afterwards every einsum is a strided batch of matrix products,
    attention's depth is contiguous, and whatever is scattered, sent, carried or stored is dense.
  }];
}

def PackAttentionGradients : ProgramPass<"pack-attention-gradients"> {
  let summary = "Writes the gradients of q, k and v into one tensor, if they are slices of one";
  let description = "Runs after `arrange-operands`, and saves the copy that would join them.";
}

def FuseEpilogues : ProgramPass<"fuse-epilogues"> {
  let summary = "Adds a running total or a GPU's bias within a product, where that saves a kernel";
  let description = "Runs after `arrange-operands`. The bias is rounded to the result's type.";
}

def FuseLoops : ModulePass<"fuse-loops"> {
  let summary = "Groups elementwise ops and reductions into loop kernels";
  let description = [{
    Runs after `arrange-operands`. A value with several users is computed again in each kernel,
    unless that reads much more than storing it would.
  }];
  let dependentDialects = ["loop::LoopDialect"];
}

def MergeLoops : Pass<"merge-loops", "::meshc::loop::KernelOp"> {
  let summary = "Merges neighbouring loops that every access walks as one";
  let description = "Longer inner loops fill the vector lanes, and more kernels become equal.";
}

def ShareKernels : ModulePass<"share-kernels"> {
  let summary = "Keeps one of each set of equal kernels";
  let description = "Source locations do not count.";
}

def PlanArena : ProgramPass<"plan-arena"> {
  let summary = "Gives every value its place in the device's one arena";
  let description = [{
    Updates, carried values and stacked results are written in place where no later op reads the
    old contents, and are copied otherwise. Buffers whose lives do not overlap share memory.
  }];
  let dependentDialects = ["loop::LoopDialect"];
}

def VerifyArena : ProgramPass<"verify-arena"> {
  let summary = "Proves that each value is read where it was written, and is not overwritten before";
  let description = [{
    Runs after `plan-arena`, and trusts nothing of it: it plays the program's reads and writes
    through on the recorded places. One turn of each loop stands for all, once the pass has shown
    that turns can meet in memory only through what the loop carries.
  }];
}

def VerifyCollectives : ProgramPass<"verify-collectives"> {
  let summary = "Proves that the devices' exchanges match, and cannot deadlock without buffering";
  let description = [{
    The members of a collective's group must be at one stage or outside any pipeline, so that they
    issue it in one order. Each pipeline's timetable is played through with blocking sends, and each
    turn must find its own microbatch in the slots that it reads.
  }];
}

def VectorizeKernels : ModulePass<"vectorize-kernels"> {
  let summary = "Turns loop kernels into vector functions for a CPU, and drops the program";
  let description = "Each function takes its buffers and a range of tasks. Tails are masked.";
  let options = [Option<"registerLanes", "register-lanes", "int64_t", "8",
                        "Floats in one vector register">];
  let dependentDialects = ["mlir::func::FuncDialect", "mlir::memref::MemRefDialect",
                           "mlir::scf::SCFDialect", "mlir::vector::VectorDialect"];
}
