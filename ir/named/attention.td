// Attention, which never stores its scores.

include "ir/named/base.td"

class AttentionBase<string mnemonic, dag leading, list<Trait> traits = [],
                    bit hasWorkspace = !not(!empty(leading))> : NamedOp<mnemonic,
    [Pure, AttrSizedOperandSegments, SameElements<["q", "k", "v"]>] # traits> {
  let arguments = !con(leading, (ins
    FloatTensor:$q, FloatTensor:$k, FloatTensor:$v,
    Optional<BoolTensor>:$mask, Optional<FloatTensor>:$bias,
    Optional<KeyTensor>:$random_key, Optional<KeyTensor>:$random_rows,
    Optional<IdTensor>:$query_start, Optional<IdTensor>:$key_start,
    Optional<IdTensor>:$first_key, Optional<IdTensor>:$last_key),
    !if(hasWorkspace, (ins Optional<FloatTensor>:$workspace), (ins)), (ins
    StrAttr:$query_dim, StrAttr:$key_dim, StrAttr:$depth_dim, StrAttr:$value_dim,
    F32Attr:$scale, UnitAttr:$causal,
    DefaultValuedOptionalAttr<F32Attr, "0">:$dropout,
    DefaultValuedOptionalAttr<I64Attr, "0">:$random_id, UnitAttr:$ring,
    DefaultValuedOptionalAttr<DenseI64ArrayAttr, "{}">:$halo));
  let assemblyFormat = !foldl("", !range(!size(leading)), text, i,
                              text # "$" # !getdagname(leading, i) # " `,` ") # [{
    $q `,` $k `,` $v (`mask` $mask^)? (`bias` $bias^)? (`random` $random_key^ `,` $random_rows)?
    (`query_start` $query_start^)? (`key_start` $key_start^)?
    (`first_key` $first_key^)? (`last_key` $last_key^)?
  }] # !if(hasWorkspace, "(`workspace` $workspace^)?", "") #
      "attr-dict `:` functional-type(operands, results)";
  let hasVerifier = 1;
}

defvar ShardsAttention = Shards<["getShardingRule", "buildLocal", "excludePadding"]>;
defvar Cotangents = (ins FloatTensor:$d_out, FloatTensor:$out, FloatTensor:$lse);

defvar Multiplies = ["getMultiplicands", "getRoundedResults", "arrangeOperands"];

def AttentionOp : AttentionBase<"attention", (ins),
                                [ShardsAttention, HasDerivative, Calls<Multiplies>]> {
  let summary = "softmax(scale q.k + bias) v over `key_dim`, and each query's logsumexp";
  let description = [{
    `q` and `k` contract over `depth_dim`, and `v` gives the result its `value_dim`. The other
    dimensions of `q` are `query_dim` and the batch, along which all other operands broadcast.

    A key is hidden where `mask` is false, before the query's `first_key`, after its `last_key`, and
    if `causal`, after the query. Positions count from `query_start` and `key_start`. A query that
    sees no key gives zeros.
    Dropout draws number `random_rows` plus the key's position from stream `random_id`.

    With `ring`, the keys of `k` and `v` lie along `query_dim`, and so are split as the queries are.
    Every query still attends to all devices' keys, which only `mask` has along `key_dim`. If it is
    `causal` too, the sequence is in the order of `MirroredOrder`. With a `halo` instead, it is in its
    true order, and no query sees more keys before and after its own position than those two numbers.
  }];
  let results = (outs FloatTensor:$out, FloatTensor:$lse);
}

def AttentionGradientOp : AttentionBase<"attention_gradient", Cotangents,
    [ShardsAttention, Calls<Multiplies # ["getLinearTerms"]>]> {
  let summary = "the cotangents of attention's operands, given its results";
  let results = (outs FloatTensor:$d_q, FloatTensor:$d_k, FloatTensor:$d_v,
                      Optional<FloatTensor>:$d_bias);
  let hasCanonicalizeMethod = 1;
}

def ScratchOp : NamedOp<"scratch", [Shardable]> {
  let summary = "memory that the library calls which take it may overwrite";
  let results = (outs Res<NamedType, "", [MemAlloc]>:$result);
  let assemblyFormat = "attr-dict `:` qualified(type($result))";
}

def PackedAttentionGradientOp : AttentionBase<"packed_attention_gradient", Cotangents,
                                              [Calls<["getMultiplicands", "getRoundedResults"]>]> {
  let summary = "`attention_gradient` where q, k and v are views that together fill one tensor";
  let description = "Their cotangents lie in `d_qkv` as they lie in that tensor.";
  let results = (outs FloatTensor:$d_qkv, Optional<FloatTensor>:$d_bias);
}
