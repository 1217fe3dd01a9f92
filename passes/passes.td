// The passes in the order in which they run. The examples are abridged; a pass's test in
// tests/passes has the same in full.

include "mlir/Pass/PassBase.td"

class ProgramPass<string flag> : Pass<flag, "::meshc::named::ProgramOp">;
class FunctionPass<string flag> : Pass<flag, "::meshc::named::FunctionOp">;

// The phase decode.

def DeriveDecoding : ProgramPass<"derive-decoding"> {
  let summary = "Turns a model that generates into functions that compute only new positions";
  let description = [{
    `decode` takes one token of each beam, and chooses the next. `sample` does so at random. `prefill`
    takes pieces of prompts, and only fills the caches. An op that reads earlier positions gets a cache,
    and one that may read later ones is an error.

    ```
    y = attention q, k, v {causal}
    generate tokens, logits
    // becomes
    t = cache_write keys, k, positions
    u = cache_write values, v, positions
    y = cached_attention q, keys, values, 0, positions, t, u
    output prediction (argmax logits)
    ```
  }];
}

// The phase evaluate.

def ReportOverflow : FunctionPass<"report-overflow"> {
  let summary = "Gives a function in f16 that trains nothing an output that tells of an overflow";
  let description = [{
    The output is positive if a library call, or a lookup in a parameter, makes an infinity or NaN of
    finite operands. Scans carry it.

    ```
    y = einsum(x, w)
    // becomes
    y = einsum(x, w)
    output overflow (any not finite(y)) - (any not finite(x))
    ```
  }];
}

def MaskPaddingRows : FunctionPass<"mask-padding-rows"> {
  let summary = "Keeps the rows that complete an evaluation's last batch out of every result";
  let description = [{
    An op that reads across rows first selects a neutral value in the padding rows, and a mean
    divides by the true count. Each reduction that leaves no rows becomes a `named.statistic`. Where
    padding cannot be kept out, as of a roll, the function is marked as taking only full batches.

    ```
    s = reduce sum x : [batch] -> []
    // becomes
    s = statistic sum (reduce sum (select(iota < examples, x, 0)))
    ```
  }];
}

def TotalMetrics : FunctionPass<"total-metrics"> {
  let summary = "Makes each metric a function of the whole data's statistics";
  let description = [{
    Each statistic that a metric reads becomes an output, and is combined with an input that holds
    its total over the earlier batches. After the last batch the metrics are thus the whole data's.
    Rows that read a statistic still get their own batch's. No `named.statistic` is left.

    ```
    s = statistic sum x
    output metric sqrt(s)
    // becomes
    t = input "total.0"
    output statistic x
    output metric sqrt(t + x)
    ```
  }];
}

// The phase differentiate.

def ExpandReductions : FunctionPass<"expand-reductions"> {
  let summary = "Writes `named.mean` and `named.logsumexp` in terms of `named.reduce`";
  let description = [{
    ```
    m = mean x : [io=4] -> []
    // becomes
    m = (reduce sum x) * 0.25
    ```
  }];
}

def KeepRoutedRows : FunctionPass<"keep-routed-rows"> {
  let summary = "Leaves each row with its expert's device from one routed product to the next";
  let description = [{
    Where routed results reach, through elementwise ops on them alone, only products with the same
    ids, no device needs the rows of other devices' experts. Nor does it need their cotangents.

    ```
    y = routed_product (relu (routed_product x, up, ids)), down, ids
    // becomes
    h = routed_product x, up, ids {keeps_result}
    y = routed_product (relu h), down, ids {keeps_cotangent}
    ```
  }];
}

def BatchScanInputs : FunctionPass<"batch-scan-inputs"> {
  let summary = "Multiplies or looks up the inputs of all positions ahead of a scan over time";
  let description = [{
    What reads no carried value need not wait for its turn. One product then reads the weights once,
    and so does each of its gradients. A result much larger than what the scan carries stays inside,
    as does everything under full recomputation.

    ```
    scan time over(xs) { (h, x): z = einsum(x, w) + b; ... }
    // becomes
    zs = einsum(xs, w) + b
    scan time over(zs) { (h, z): ... }
    ```
  }];
}

def Differentiate : FunctionPass<"differentiate"> {
  let summary = "Expands `named.gradients` by reverse-mode differentiation";
  let description = [{
    Each op gives its own derivative, and a `custom_gradient` its body. A scan gets an adjoint scan
    whose body first repeats the forward body from the stacked carried values; `save-activations`
    later decides what to keep.
    No derivative is taken of a value that the loss does not depend on, in whichever layers that is so.

    ```
    loss = reduce sum (exp w)
    g = gradients loss by (w)
    // becomes
    e = exp w
    loss = reduce sum e
    g = broadcast(1) * e
    ```
  }];
}

def BatchScanSums : FunctionPass<"batch-scan-sums"> {
  let summary = "Takes the gradient of a weight that all positions share as one product";
  let description = [{
    The adjoint of a scan over time stacks the factors, rather than add a product as large as the
    weight in each turn. Under full recomputation it does not.

    ```
    g = scan time adjoint carry(g) over(hs) { (g, h): yield g + einsum(h, d) }
    // becomes
    ds = scan time adjoint { yield d }
    g = g + einsum(hs, ds)
    ```
  }];
}

// The phase validate.

def ShardState : ProgramPass<"shard-state"> {
  let summary = "ZeRO: splits each parameter, and its update, over axes that replicate it";
  let description = [{
    Those are the axes that split the inputs, and any other where that saves more than it costs.
    One dimension of each parameter and of its optimizer state gets a new name and rule: the outermost
    that the devices divide, or else the one whose padding makes a device gather least. The update
    works on the shards. The model reads the parameter through `named.regroup`: once a call, or at
    stage 3 in each layer.

    ```
    variable trained @w : [io=8]
    y = einsum(x, read @w)
    update [@w] by (g)
    // becomes
    variable trained @w : ["io@data"=8]
    y = einsum(x, regroup(read @w) : [io=8])
    update [@w] by (regroup(g) : ["io@data"=8])
    ```
  }];
}

def PadDimensions : ProgramPass<"pad-dimensions"> {
  let summary = "Grows the program's `padded` dimensions until the mesh divides them";
  let description = [{
    Runs after differentiation. A dimension that is renamed to or from a padded one grows with it,
    in every function alike.
    So do a pipeline's layers, unasked.
    Every op is made to ignore the new entries, and the pass fails where one cannot.
    On a target with a `product_alignment`, the rows of the products' matrices grow to that too,
    wherever they can.

    ```
    s = reduce sum x : [vocab=5] -> []
    // becomes
    s = reduce sum (select(iota < 5, x, 0)) : [vocab=6] -> []
    ```
  }];
}

def ValidateLayout : FunctionPass<"validate-layout"> {
  let summary = "Checks every tensor and op against the mesh and layout";
  let description = [{
    Reports each cause once, in Mesh TensorFlow's words, and changes nothing.

    ```
    x = input : [batch=7]    // on batch:2
    // gives
    error: Tensor dimension size not divisible by mesh dimension size
    ```
  }];
}

def PruneScans : FunctionPass<"prune-scans"> {
  let summary = "Drops the values that a scan carries or stacks for nothing";
  let description = [{
    A value that only a metric reads then costs the training step nothing, and cannot keep
    microbatches from taking its examples apart.

    ```
    h, n = scan carry(x, 0) { yield f(h), n + 1 }
    output loss h
    // becomes
    h = scan carry(x) { yield f(h) }
    output loss h
    ```
  }];
}

def SplitMicrobatches : FunctionPass<"split-microbatches"> {
  let summary = "Turns a function into that of one microbatch";
  let description = [{
    The examples are partitioned over one more mesh dimension. Afterwards the update reads the
    microbatches only through all-reduces over it, none of which is inside a scan. Ops that are
    linear in such a sum take each microbatch's own part of it. The pass fails where a microbatch
    would need any more of what the model computes from the others.

    ```
    x = input : [batch=8]
    s = reduce sum x
    // becomes
    x = own_slice (input : [batch=8]) over microbatches : [batch=4]
    s = all_reduce sum (reduce sum x) over microbatches
    ```
  }];
  let dependentDialects = ["spmd::SpmdDialect"];
}

def InlineUpdate : FunctionPass<"inline-update"> {
  let summary = "Dissolves the update into its function, and divides the gradients by the loss scale";
  let description = [{
    Runs once the passes that need the boundary are done, so that later ones can fuse across it.

    ```
    update [@w] by (g) loss_scale s { (d): assign w = w - d }
    // becomes
    d = g * (1 / s)
    assign w = w - d
    ```
  }];
}

// The phase partition.

def PlanRings : FunctionPass<"plan-rings"> {
  let summary = "Leaves the keys split where attention's queries are, and balances causal attention";
  let description = [{
    Such an attention becomes a `ring`. If it is causal, the whole function holds its sequence in
    mirrored order, in which each device has an early and a late part. Only inputs, outputs and ops
    that find entries by position are reordered, by gathering. Where those are large, the keys are
    gathered instead, as they are beside a bias. Under short windows, the order stays, and each
    attention gets a `halo`.

    ```
    x = f(input : [length], iota)
    y = attention(x, rename(x) : [keys]) {causal}
    // becomes
    x = f(gather(input, position(iota)), position(iota))
    y = attention(x, x) {causal, ring}
    ```
  }];
}

def Partition : ProgramPass<"partition"> {
  let summary = "Turns the global program into the one that each device runs";
  let description = [{
    Needs a valid layout. Afterwards types are those of slices, positions are global through
    `spmd.coordinate`, and each partial result is reduced straight away.

    ```
    y = einsum(x, w) : [io=8], [io=8] -> []
    // becomes
    y = all_reduce sum (einsum(x, w) : [io=4], [io=4] -> []) over [0]
    ```
  }];
  let dependentDialects = ["spmd::SpmdDialect"];
}

def NestConcats : FunctionPass<"nest-concats"> {
  let summary = "Turns a concat of many parts, or a sum of many pads, into a tree of small concats";
  let description = [{
    A kernel looks at every part for each entry. Slicing a tensor into n positions, as an unrolled
    recurrence does, would otherwise take time that grows with the square of n. A few pads
    that fill their sum become a concat too.

    ```
    y = concat(a, b, c, d, e, f)
    // becomes
    y = concat(concat(a, b), concat(c, d), concat(e, f))
    ```
  }];
}

def ApplyPrecision : FunctionPass<"apply-precision"> {
  let summary = "Makes library calls that multiply take and give the program's `precision`";
  let description = [{
    Products that give a parameter's gradient stay f32, as does all other arithmetic. Casts move so
    that views and collectives carry 16 bits, and a stacked parameter is rounded once, before its scan.

    ```
    y = einsum(x, w) : f32
    // becomes
    y = cast(einsum(cast(x), cast(w)) : bf16) : f32
    ```
  }];
}

def NarrowFrozenWeights : ProgramPass<"narrow-frozen-weights"> {
  let summary = "Stores a `base` parameter in 16 bits, if every function only rounds it";
  let description = [{
    No result changes, and the parameter needs no working copy.
    ```
    variable frozen @w {base} : f32
    y = einsum(x, cast(read @w) : bf16)
    // becomes
    variable frozen @w {base} : bf16
    y = einsum(x, read @w)
    ```
  }];
}

def FuseBiases : FunctionPass<"fuse-biases"> {
  let summary = "Adds a bias within a product, where the sum is stored or goes into a GELU";
  let description = [{
    The bias is rounded to the result's type. A scan can then keep the sum for its adjoint.

    ```
    y = einsum(x, w) + bias
    // becomes
    y = einsum(x, w, bias)
    ```
  }];
}

// The phase recompute.

def HoistInvariants : FunctionPass<"hoist-invariants"> {
  let summary = "Moves what is the same for every layer in front of its scan";
  let description = [{
    After CSE, a scan and its adjoint then read the very same outer values.

    ```
    scan { m = exp a; yield h * m }
    // becomes
    m = exp a
    scan { yield h * m }
    ```
  }];
}

def SaveActivations : FunctionPass<"save-activations"> {
  let summary = "Chooses what a scan keeps for its adjoint";
  let description = [{
    No product, reduction or collective but an all-gather is repeated, and unless the program
    recomputes selectively, the operands of the backward products are kept. Within that, the pass
    keeps the fewest bytes, by a minimum cut. With full recomputation it keeps nothing.
    A scan within a scan runs again in the outer adjoint, and keeps values only there, unless it is
    over time and nothing is to be recomputed.

    ```
    scan { y = einsum(h, w); ... }
    scan adjoint { y = einsum(h, w); ... }
    // becomes
    ys = scan { y = einsum(h, w); ...; yield ..., y }
    scan adjoint over(ys) { (y): ... }
    ```
  }];
}

def MergeProducts : FunctionPass<"merge-products"> {
  let summary = "Makes one product of those in a layer that multiply one input by several weights";
  let description = [{
    Runs after `save-activations`, and in 16 bits, where the weights are rounded into one working
    copy at no further cost. The queries, keys and values of a layer, or its gate and the values
    that it gates, are then views of one result.

    ```
    scan over(cast(ws), cast(us)) { (w, u): a = einsum(x, w); b = einsum(x, u) }
    // becomes
    scan over(cast(concat(ws, us))) { (wu): ab = einsum(x, wu); a = slice ab; b = slice ab }
    ```
  }];
}

// The phase communicate.

def FormRings : FunctionPass<"form-rings"> {
  let summary = "Passes the keys and values of a `ring` attention from device to device";
  let description = [{
    A device attends to the keys that it holds while the next ones arrive, and merges the results by
    their logsumexps. Going backward, the keys' gradients follow them round. Causal attention sees
    half of each other device's scores, in two blocks that need no mask.

    ```
    y = attention(q, k, v) {ring}
    // becomes
    y, k, v = scan carry(attention(q, k, v), permute k, permute v) { (y, k, v):
      yield merge(y, attention(q, k, v)), permute k, permute v
    }
    y = merge(y, attention(q, k, v))
    ```
  }];
  let dependentDialects = ["spmd::SpmdDialect"];
}

def DeferSums : FunctionPass<"defer-sums"> {
  let summary = "Moves all-reduces out of a scan, if their results are summed over microbatches";
  let description = [{
    Gradients then travel once a step, however many microbatches there are.

    ```
    gs = scan { yield all_reduce g over [0] }
    all_reduce gs over microbatches
    // becomes
    gs = scan { yield g }
    all_reduce gs over [0] and microbatches
    ```
  }];
}

def MergeReductions : FunctionPass<"merge-reductions"> {
  let summary = "Defers all-reduces past linear ops, and adds partial sums before reducing them";
  let description = [{
    No rewrite sends more than before.

    ```
    y = all_reduce(a) + all_reduce(b)
    // becomes
    y = all_reduce(a + b)
    ```
  }];
}

def FormReduceScatter : FunctionPass<"form-reduce-scatter"> {
  let summary = "Reduces only the part of a sum that each device keeps";
  let description = [{
    An own slice moves up through elementwise ops to meet its all-reduce.

    ```
    y = own_slice(all_reduce sum x)
    // becomes
    y = reduce_scatter x
    ```
  }];
}

def FormPipeline : FunctionPass<"form-pipeline"> {
  let summary = "Puts the microbatches in a loop, and divides its work among the stages";
  let description = [{
    An all-reduce over the microbatches becomes an accumulator. One that the microbatches themselves
    read, such as a count of labels, gets an earlier loop. What precedes a split stack runs on the first
    stage, and what follows the last one on the last. Devices that hold a travelling value alike each send
    a share of it.

    ```
    s = all_reduce sum f(x) over microbatches
    // becomes
    s = pipeline(zeros) { task (total, x) { finish total + f(x) } }
    ```
  }];
}

def PackCollectives : FunctionPass<"pack-collectives"> {
  let summary = "Makes each collective work along its operand's outermost dimension";
  let description = [{
    Back ends exchange contiguous blocks. The transposes that this adds fuse with their neighbours.
    An own slice becomes a gather at the device's index.

    ```
    y = all_gather x along b : [a=3, b=2] -> [a=3, b=4]
    // becomes
    p = all_gather x : [member=1, a=3, b=2] -> [member=2, a=3, b=2]
    y = reshape(p as [a=3, member=2, b=2])
    ```
  }];
}

def GatherByLayer : FunctionPass<"gather-by-layer"> {
  let summary = "Gathers a stack's parameters layer by layer, while the first layers run";
  let description = [{
    ```
    ws = all_gather shards
    scan over(ws) { (w): ... }
    // becomes
    ws, t = start all_gather shards {by_layer}
    scan over(ws) { (room): w = wait t for room; ... }
    ```
  }];
}

def SumInLastMicrobatch : FunctionPass<"sum-in-last-microbatch"> {
  let summary = "Sums each accumulated gradient over the devices as soon as it is complete";
  let description = [{
    A reduce-scatter works in place, and leaves the device's own slice to be taken after the loop.

    ```
    gs = pipeline { task { scan over(totals) { (total): yield total + g } } }
    all_reduce gs
    // becomes
    gs = pipeline { task { scan over(totals) { (total):
      yield start all_reduce total + g {bucket, last} } } }
    ```
  }];
}

def DeferWeightGradients : FunctionPass<"defer-weight-gradients"> {
  let summary = "Computes the last weight gradients of a pipeline's stage in its bubble";
  let description = [{
    A backward task gets two more forms: one that stashes the operands of the weights' products, and one
    that multiplies them. The timetable takes them as it cools down, which saves a third of the
    bubble. Before that they would gain nothing, and the products hide tensor parallelism's sums.
    The pass does nothing if the stash would exceed the target's `overlap_percent` of the memory.
    ```
    task { scan { yield einsum(dy, w), total + einsum(x, dy) } }
    // gains
    task inputs { stash = scan { yield einsum(dy, w), dy } }
    task weights { scan over(stash) { (dy): yield total + einsum(x, dy) } }
    ```
  }];
}

def SplitCollectives : FunctionPass<"split-collectives"> {
  let summary = "Cuts a collective and the products beside it into pieces that can overlap";
  let description = [{
    It cuts all that works row by row between them, and only where the target's nominal costs say
    that more is hidden than the pieces cost. `overlap-collectives` interleaves the pieces.

    ```
    y = all_reduce (einsum x, w)
    // becomes
    y0 = all_reduce (einsum x[:half], w)
    y1 = all_reduce (einsum x[half:], w)
    y = concat y0, y1
    ```
  }];
}

def GatherAhead : FunctionPass<"gather-ahead"> {
  let summary = "Gathers each layer's parameters while the layer before it runs";
  let description = [{
    Runs after `pack-collectives`.

    ```
    scan over(ws) { (w): whole = all_gather w }
    // becomes
    scan over(ws) { (w): room, t = start all_gather w {ahead}; whole = wait t for room }
    ```
  }];
}

def BucketGradients : FunctionPass<"bucket-gradients"> {
  let summary = "Sums gradients in buckets that travel while the backward pass goes on";
  let description = [{
    A bucket starts when it is full or its layer ends, in the program's `reduce_precision`, and is
    waited for where the update first reads a gradient.

    ```
    a = all_reduce g
    b = all_reduce h
    assign ...
    // becomes
    x, y, t = start all_reduce g, h {bucket}
    ...
    a, b = wait t for x, y
    assign ...
    ```
  }];
  let dependentDialects = ["spmd::SpmdDialect"];
}

// The phase fuse.

def AccumulateScatters : FunctionPass<"accumulate-scatters"> {
  let summary = "Scatters into the tensor that the result would be added to";
  let description = [{
    A tied embedding then has one gradient buffer, not three.

    ```
    y = total + scatter(updates, ids)
    // becomes
    y = scatter(updates, ids, total)
    ```
  }];
}

def ChunkProducts : FunctionPass<"chunk-products"> {
  let summary = "Computes a product with a large result, and all that reads it, in chunks of rows";
  let description = [{
    This keeps a language model's logits from being stored whole. One loop takes a chunk through the
    product, the loss and both gradients, so nothing is computed twice, unless the gradient depends on
    the whole loss. A product stays whole if an op needs all its rows, or if it is too small to pay.

    ```
    logits = einsum(x, w) : [batch=16, vocab]
    dw = einsum(f(logits), x)
    // becomes
    dw = scan chunks carry(0) over(x) { (total, x):
      logits = einsum(x, w) : [batch=4, vocab]
      yield total + einsum(f(logits), x)
    }
    ```
  }];
}

def RotateScans : FunctionPass<"rotate-scans"> {
  let summary = "Moves the loop ops that start a layer to the end of the layer before";
  let description = [{
    The kernel that writes the residual stream then computes the next layer's first norm too, and
    saves reading the stream again. The scan carries the results.

    ```
    scan carry(x) over(ws) { (h, w): y = norm(h) * w; ...; yield g }
    // becomes
    scan carry(x, norm(x) * ws[0]) over(ws[1:]) { (h, y, w): ...; yield g, norm(g) * w }
    ```
  }];
}

def ArrangeOperands : FunctionPass<"arrange-operands"> {
  let summary = "Copies operands whose strides the library kernels cannot take";
  let description = [{
    Slices and reshapes are views. Afterwards every einsum is a strided batch of matrix products,
    attention's depth is contiguous, and whatever is scattered, sent, carried or stored is dense.
    A matrix that a long scan over time multiplies few rows by has its summed dimensions last.

    ```
    output (slice x along b) : [a=3, b=2]
    // becomes
    output (dense copy of (slice x along b))
    ```
  }];
}

def PackAttentionGradients : FunctionPass<"pack-attention-gradients"> {
  let summary = "Writes the gradients of q, k and v into one tensor, if they are slices of one";
  let description = [{
    Runs after `arrange-operands`, and saves the copy that would join them.

    ```
    dq, dk, dv = attention_gradient(q, k, v)
    d = concat(dq, dk, dv)
    // becomes
    d = packed_attention_gradient(q, k, v)
    ```
  }];
}

def FuseEpilogues : FunctionPass<"fuse-epilogues"> {
  let summary = "Lets a product's kernel add to a running total, apply GELU, or sum a factor";
  let description = [{
    Runs after `arrange-operands`. All but the total need 16 bits and the target's
    `product_epilogues`. A layer's GELU, its derivative and its biases' gradients then cost no pass
    over memory.

    ```
    p = einsum(x, w, bias)
    y = cast(gelu(cast(p)))
    // becomes
    y, p = fused_einsum gelu (x, w, bias)
    ```
  }];
}

def SplitReductions : FunctionPass<"split-reductions"> {
  let summary = "Reduces a large tensor to few results in two stages";
  let description = [{
    The first stage has rows for every core. On a target with `partial_entries`, it is a
    `named.partial_reduce` wherever the innermost dimension is kept.

    ```
    s = reduce sum x : [a=512, b=4096] -> []
    // becomes
    s = reduce sum (reduce sum x : [a=512, b=4096] -> [a=512])
    ```
  }];
}

def FuseLoops : ProgramPass<"fuse-loops"> {
  let summary = "Groups elementwise ops and reductions into loop kernels";
  let description = [{
    Runs after `arrange-operands`. A value with several users is computed again in each kernel,
    unless that reads much more than storing it would.

    ```
    s = reduce sum (exp x)
    // becomes
    kernel @reduce { store (sweep [sum] { yield exp(load x) }) }
    s = launch @reduce(x)
    ```
  }];
  let dependentDialects = ["loop::LoopDialect"];
}

def MergeLoops : Pass<"merge-loops", "::meshc::loop::KernelOp"> {
  let summary = "Merges neighbouring loops that every access walks as one";
  let description = [{
    Longer inner loops fill the vector lanes, and more kernels become equal.

    ```
    kernel rows [4, 8] { load x[i, j] by [8, 1] }
    // becomes
    kernel rows [32] { load x[i] by [1] }
    ```
  }];
}

def ShareKernels : ProgramPass<"share-kernels"> {
  let summary = "Keeps one of each set of equal kernels";
  let description = [{
    Source locations do not count.

    ```
    launch @map(x)
    launch @map_0(y)    // an equal kernel
    // becomes
    launch @map(x)
    launch @map(y)
    ```
  }];
}

// The phase schedule.

def StartCollectives : FunctionPass<"start-collectives"> {
  let summary = "Turns each collective that is waited for at once into a start and a wait";
  let description = [{
    Afterwards `spmd.start` is the only op that exchanges anything, outside a pipeline's own transfers.

    ```
    y = all_gather x
    // becomes
    buffer, t = start all_gather x
    y = wait t for buffer
    ```
  }];
  let dependentDialects = ["spmd::SpmdDialect"];
}

def OverlapCollectives : FunctionPass<"overlap-collectives"> {
  let summary = "Orders each block so that independent work runs between a start and its wait";
  let description = [{
    Work that leads to a start goes first. Other products are held back, and run where the target's
    nominal costs say that a wait would stall. Ops move less far if memory would grow too much.

    ```
    dw = einsum x, dy
    dx = einsum dy, w
    buffer, t = start all_reduce dx
    sum = wait t for buffer
    // becomes
    dx = einsum dy, w
    buffer, t = start all_reduce dx
    dw = einsum x, dy
    sum = wait t for buffer
    ```
  }];
}

def PlanArena : ProgramPass<"plan-arena"> {
  let summary = "Gives every value its place in the device's one arena";
  let description = [{
    Variables come first, then each function's inputs, and a function's temporaries lie above its own
    inputs. So a call keeps the inputs of earlier functions. A place is an affine function of the
    enclosing loops' indices.

    Updates, carried values and stacked results are written in place where no later op reads the
    old contents, and are copied otherwise. Buffers whose lives do not overlap share memory.

    ```
    scan over(ws) { (w): ... }
    // becomes
    scan over(ws) { (w at d0 * 1024 + 256): ... }    // ws at 256
    ```
  }];
  let dependentDialects = ["loop::LoopDialect"];
}

def VerifyArena : ProgramPass<"verify-arena"> {
  let summary = "Proves that each value is read where it was written, and is not overwritten before";
  let description = [{
    Runs after `plan-arena`, and trusts nothing of it: it plays each function's reads and writes
    through on the recorded places. One turn of each loop stands for all, once the pass has shown
    that turns can meet in memory only through what the loop carries.

    ```
    a = f(x) at 512
    b = g(x) at 512
    h(a)
    // gives
    error: 'h' needs a value that has been overwritten
    ```
  }];
}

def VerifyCollectives : FunctionPass<"verify-collectives"> {
  let summary = "Proves that the devices' exchanges match, and cannot deadlock without buffering";
  let description = [{
    The members of a collective's group must be at one stage or outside any pipeline, so that they
    issue it in one order. Each pipeline's timetable is played through with blocking sends, and each
    turn must find its own microbatch in the slots that it reads.

    ```
    stage 0: send, receive
    stage 1: send, receive
    // gives
    error: turn 0 of stage 0 waits for ever
    ```
  }];
}

// The phase generate.

def VectorizeKernels : ProgramPass<"vectorize-kernels"> {
  let summary = "Turns loop kernels into vector functions for a CPU, and drops all else";
  let description = [{
    Each function takes its buffers and a range of tasks. Tails are masked.

    ```
    kernel @map rows [64] { store exp(load x[i]), y[i] }
    // becomes
    func @map(x, y, begin, end) { for task: vector.store exp(vector.load x), y }
    ```
  }];
  let options = [Option<"registerLanes", "register-lanes", "int64_t", "8",
                        "Floats in one vector register">];
  let dependentDialects = ["mlir::func::FuncDialect", "mlir::memref::MemRefDialect",
                           "mlir::scf::SCFDialect", "mlir::vector::VectorDialect"];
}

def PrintProgram : ProgramPass<"print-program"> {
  let summary = "Prints a CPU's host program on standard output";
  let description = [{
    Needs a planned arena. An op that is no kernel, library call, loop or exchange is an error.

    ```
    y = einsum(x, w)
    // becomes
    device.product(0, device.at<float>(256), device.at<float>(512), device.at<float>(768));
    ```
  }];
}
