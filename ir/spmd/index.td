include "mlir/IR/EnumAttr.td"

def PartIndex : I32EnumAttr<"Index", "what picks a part of a tensor", [
    I32EnumAttrCase<"none", 0>, I32EnumAttrCase<"layer", 1>, I32EnumAttrCase<"parity", 2>,
    I32EnumAttrCase<"microbatch", 3>, I32EnumAttrCase<"chunk", 4>, I32EnumAttrCase<"kept", 5>,
    I32EnumAttrCase<"mail", 6>, I32EnumAttrCase<"next_mail", 7>]> {
  let cppNamespace = "::meshc::spmd";
}
