// What a model says about generating, before `derive-decoding` makes functions of it.

include "ir/named/base.td"

def GenerateOp : NamedOp<"generate", [AttrSizedOperandSegments, HasParent<"FunctionOp">]> {
  let summary = "the `logits` at each position choose the next one of `tokens`";
  let description = [{
    A prompt is the beginning of `tokens`. With a `source` it is that input instead, filled up with
    `padding`, and `tokens` begin with `start`. The input `mask` is 1 where the prompt's input holds a
    token. The search keeps as many sequences as `beams`.
  }];
  let arguments = (ins IdTensor:$tokens, FloatTensor:$logits, Optional<IdTensor>:$source,
                       Optional<IdTensor>:$mask, StrAttr:$vocab,
                       DefaultValuedOptionalAttr<I64Attr, "1">:$beams,
                       DefaultValuedOptionalAttr<I64Attr, "0">:$start,
                       DefaultValuedOptionalAttr<I64Attr, "0">:$padding);
  let hasVerifier = 1;
}
