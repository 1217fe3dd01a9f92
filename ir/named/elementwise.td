// Ops that compute each element from the operands' elements at the same position.

include "ir/named/base.td"

def BroadcastsByName : PredOpTrait<"the result has exactly the operands' dimensions",
                                   CPred<"::meshc::named::broadcastsByName(&$_op)">>;

def ZeroDerivative : NativeOpTrait<"ZeroDerivative"> { let cppNamespace = "::meshc::named"; }

def Transcendental : NativeOpTrait<"Transcendental"> { let cppNamespace = "::meshc::named"; }

def Entrywise : NativeOpTrait<"Entrywise"> { let cppNamespace = "::meshc::named"; }

class ElementwiseOp<string mnemonic, list<Trait> traits = []> :
    NamedOp<mnemonic, [Pure, Shardable, Fuses<>, BroadcastsByName, Entrywise] # traits> {
  let results = (outs NamedType:$result);
}

class UnaryOp<string mnemonic, Type type = FloatTensor, list<Trait> traits = [HasDerivative]> :
    ElementwiseOp<mnemonic, [AllTypesMatch<["x", "result"]>] # traits> {
  let arguments = (ins type:$x);
  let assemblyFormat = "$x attr-dict `:` qualified(type($x))";
}

class TranscendentalOp<string mnemonic> :
    UnaryOp<mnemonic, FloatTensor, [HasDerivative, Transcendental]>;

class BinaryOp<string mnemonic, Type type = NamedType, list<Trait> traits = [HasDerivative]> :
    ElementwiseOp<mnemonic, [SameElements<["x", "y", "result"]>] # traits> {
  let arguments = (ins type:$x, type:$y);
}

def AbsOp : UnaryOp<"abs">;
def CosOp : TranscendentalOp<"cos">;
def ErfOp : TranscendentalOp<"erf">;
def ExpOp : TranscendentalOp<"exp">;
def Expm1Op : TranscendentalOp<"expm1">;
def FloorOp : UnaryOp<"floor", FloatTensor, [HasDerivative, ZeroDerivative]>;
def GeluOp : TranscendentalOp<"gelu"> { let summary = "GELU, approximated by tanh"; }
def LogOp : TranscendentalOp<"log">;
def Log1pOp : TranscendentalOp<"log1p">;
def NegOp : UnaryOp<"neg">;
def RsqrtOp : UnaryOp<"rsqrt">;
def SigmoidOp : TranscendentalOp<"sigmoid">;
def SinOp : TranscendentalOp<"sin">;
def SqrtOp : UnaryOp<"sqrt">;
def TanhOp : TranscendentalOp<"tanh">;

def StopGradientOp : UnaryOp<"stop_gradient", NamedType, [HasDerivative, ZeroDerivative]> {
  let summary = "the identity, with a derivative of zero";
}

let hasFolder = 1 in {
  def AddOp : BinaryOp<"add">;
  def MulOp : BinaryOp<"mul">;
}
def SubOp : BinaryOp<"sub">;
def DivOp : BinaryOp<"div", FloatTensor>;
def PowOp : BinaryOp<"pow", FloatTensor, [HasDerivative, Transcendental]>;
def MaxOp : BinaryOp<"max">;
def MinOp : BinaryOp<"min">;
def AndOp : BinaryOp<"and", BoolTensor, []>;
def OrOp : BinaryOp<"or", BoolTensor, []>;

def GeluGradientOp : BinaryOp<"gelu_gradient", FloatTensor, []> {
  let summary = "x times the derivative of `gelu` at y";
}

def FloorDivOp : BinaryOp<"floor_div", IdTensor, []> {
  let summary = "division rounded down; dividing by zero gives zero";
}

def CompareOp : ElementwiseOp<"compare", [SameElements<["x", "y"]>]> {
  let arguments = (ins Comparison:$comparison, NamedType:$x, NamedType:$y);
  let results = (outs BoolTensor:$result);
  let assemblyFormat = "$comparison operands attr-dict `:` functional-type(operands, results)";
}

def SelectOp : ElementwiseOp<"select", [HasDerivative, SameElements<["x", "y", "result"]>]> {
  let arguments = (ins BoolTensor:$condition, NamedType:$x, NamedType:$y);
}

def CastOp : ElementwiseOp<"cast"> {
  let summary = "changes the element type; a float is truncated and saturates, and NaN gives 0";
  let arguments = (ins NamedType:$x);
}

def RandomOp : ElementwiseOp<"random"> {
  let summary = "the uniform number in [0, 1) at `index` of stream `id` under `key`";
  let arguments = (ins KeyTensor:$key, AnyTypeOf<[IdTensor, KeyTensor]>:$index, I64Attr:$id);
  let results = (outs FloatTensor:$result);
}

def ConstantOp : NamedOp<"constant", [Pure, Shardable, Fuses<>]> {
  let summary = "a scalar";
  let arguments = (ins F64Attr:$value);
  let results = (outs NamedType:$result);
  let assemblyFormat = "$value attr-dict `:` qualified(type($result))";
  let hasVerifier = 1;
}

def BroadcastOp : NamedOp<"broadcast",
    [Pure, Shardable, Fuses<>, HasDerivative, SameElements<["x", "result"]>]> {
  let summary = "reorders dimensions, and repeats along new ones";
  let description = "With equal types it is a dense copy, so it does not fold away.";
  let arguments = (ins NamedType:$x);
  let results = (outs NamedType:$result);
  let hasVerifier = 1;
}
