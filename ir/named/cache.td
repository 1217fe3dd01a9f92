// Ops that keep earlier positions of a sequence, so that decoding computes each position once.
//
// A cache has `row_rank` dimensions of slots, one of beams, any of heads, one of entries, and then
// those of an entry. Other operands have rows in the place of the slots, and then a dimension of
// tokens. A row works on its own slot, or on the one that lies `slots` further in its device's share.

include "ir/named/base.td"

defvar ShardsCache = Shards<["getShardingRule", "buildLocal", "excludePadding"]>;
defvar ReadCache = Arg<NamedType, "", [MemRead]>;

class CacheOp<string mnemonic, list<string> calls = []> :
    NamedOp<mnemonic, [AttrSizedOperandSegments, ShardsCache, Calls<["arrangeOperands"] # calls>]> {
  let hasVerifier = 1;
}

def CacheWriteOp : CacheOp<"cache_write"> {
  let summary = "writes each token's part of `x` at its entry along `dim`, in place";
  let description = [{
    An entry outside `dim` is not written. Without `beams`, all tokens write the first beam. Whatever
    reads the new entries takes the result.
  }];
  let arguments = (ins Arg<NamedType, "", [MemWrite]>:$cache, NamedType:$x, IdTensor:$entries,
                       Optional<IdTensor>:$slots, Optional<IdTensor>:$beams, I64Attr:$row_rank,
                       StrAttr:$dim);
  let results = (outs Token:$written);
}

def CacheReadOp : CacheOp<"cache_read"> {
  let summary = "each row's `entries` along `dim`, of `beams` or the first beam; zeros outside `dim`";
  let description = "The cache has no heads.";
  let arguments = (ins ReadCache:$cache, IdTensor:$entries, Optional<IdTensor>:$slots,
                       Optional<IdTensor>:$beams, Optional<Token>:$written, I64Attr:$row_rank,
                       StrAttr:$dim);
  let results = (outs NamedType:$result);
}

def CachedAttentionOp : CacheOp<"cached_attention", ["getMultiplicands", "getRoundedResults"]> {
  let summary = "`attention` to the positions from `first_key` to `last_key` of two caches";
  let description = [{
    `q` has the rows, the tokens, the caches' heads, any dimensions whose queries share a head, and
    its depth. Position p lies at the entry `ring_start + p % ring_size`, of the beam that `lineage`
    gives for its token, or else of the first. `mask` and `bias` lie along the entries.
    As many `layers` have their rings in these caches.
  }];
  let arguments = (ins FloatTensor:$q, ReadCache:$k, ReadCache:$v, IdTensor:$ring_start,
                       IdTensor:$ring_size, IdTensor:$first_key, IdTensor:$last_key,
                       Optional<IdTensor>:$slots, Optional<IdTensor>:$lineage,
                       Optional<BoolTensor>:$mask, Optional<FloatTensor>:$bias,
                       Variadic<Token>:$written, I64Attr:$row_rank, F32Attr:$scale,
                       DefaultValuedOptionalAttr<I64Attr, "1">:$layers);
  let results = (outs FloatTensor:$out, FloatTensor:$lse);
  let extraClassDeclaration = [{
    Dimension getEntriesDim() { return dimsOf(getK()).drop_back().back(); }
  }];
}
