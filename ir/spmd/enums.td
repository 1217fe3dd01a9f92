include "mlir/IR/EnumAttr.td"

class SpmdEnum<string name, string summary, list<string> symbols> : I32EnumAttr<name, summary,
    !foreach(i, !range(symbols), I32EnumAttrCase<symbols[i], i>)> {
  let cppNamespace = "::meshc::spmd";
}

def CollectiveKind : SpmdEnum<"CollectiveKind", "the name of a collective's op",
    ["all_reduce", "all_gather", "reduce_scatter", "all_to_all", "permute"]>;
def PartIndex : SpmdEnum<"Index", "the field of a pipeline's turn that picks a part of a tensor",
    ["none", "microbatch", "chunk", "kept", "buffer", "next_buffer"]>;
def Portion : SpmdEnum<"Portion", "the gradients that a task computes, if it has only some",
    ["inputs", "weights"]>;
