#ifndef MESHC_NAMED_BASE
#define MESHC_NAMED_BASE

include "ir/named/attributes.td"
include "ir/named/interfaces.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

class NamedOp<string mnemonic, list<Trait> traits = []> : Op<NamedDialect, mnemonic, traits> {
  let assemblyFormat = "operands attr-dict `:` functional-type(operands, results)";
}

class Shards<list<string> methods> : DeclareOpInterfaceMethods<Shardable, methods>;
class Fuses<list<string> methods = []> : DeclareOpInterfaceMethods<Fusible, methods>;
class Calls<list<string> methods> : DeclareOpInterfaceMethods<LibraryCall, methods>;
defvar HasDerivative = DeclareOpInterfaceMethods<Differentiable>;

class SameElements<list<string> names> :
    AllMatchSameOperatorTrait<names, "::meshc::named::elementOf($_self)", "element type">;

#endif  // MESHC_NAMED_BASE
