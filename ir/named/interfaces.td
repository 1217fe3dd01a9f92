#ifndef MESHC_NAMED_INTERFACES
#define MESHC_NAMED_INTERFACES

include "mlir/IR/Interfaces.td"

def Differentiable : OpInterface<"Differentiable"> {
  let cppNamespace = "::meshc::named";
  let description = "An op whose first result has a derivative.";
  let methods = [
    InterfaceMethod<[{
        The cotangent of float operand number `operand`, given the first result's cotangent `g`, or
        null if it is zero. The caller sums or broadcasts it to the operand's shape.
      }],
      "::mlir::Value", "derivative", (ins "unsigned":$operand, "::meshc::named::Expr":$g)>
  ];
}

def Shardable : OpInterface<"Shardable"> {
  let cppNamespace = "::meshc::named";
  let description = [{
    An op of the global program. The defaults suit an op that works on each slice alone.
  }];
  let methods = [
    InterfaceMethod<"What the op does with each of its dimensions.",
      "::meshc::named::ShardingRule", "getShardingRule", (ins), "", [{
        return ::meshc::named::passThroughRule($_op);
      }]>,
    InterfaceMethod<"Builds one device's share of the results from its slices of the operands.",
      "::llvm::SmallVector<::mlir::Value>", "buildLocal",
      (ins "::meshc::named::LocalBuilder&":$b, "::mlir::ValueRange":$operands), "", [{
        return ::meshc::named::buildLocalByRule(b, $_op, operands);
      }]>,
    InterfaceMethod<"Keeps the padding of the operands out of the true entries of the results.",
      "void", "excludePadding", (ins "::meshc::named::Padding&":$padding), "", [{
        ::meshc::named::excludePaddingByRule(padding, $_op);
      }]>
  ];
}

def Fusible : OpInterface<"Fusible"> {
  let cppNamespace = "::meshc::named";
  let description = "An op that a loop kernel can compute one element at a time.";
  let methods = [
    InterfaceMethod<"The result's element at the kernel's current position.",
      "::mlir::Value", "buildElement", (ins "::meshc::named::ElementBuilder&":$b)>,
    InterfaceMethod<"Whether that operand is read at other positions, and so must be in memory.",
      "bool", "readsElsewhere", (ins "unsigned":$operand), "", "return false;">
  ];
}

def LibraryCall : OpInterface<"LibraryCall"> {
  let cppNamespace = "::meshc::named";
  let description = "An op that a device runs as one call of a kernel in `kernels/`.";
  let methods = [
    InterfaceMethod<"The operands that it multiplies, which it takes in the program's precision.",
      "::llvm::SmallVector<::mlir::OpOperand*>", "getMultiplicands", (ins), "", "return {};">,
    InterfaceMethod<"The results that it rounds to that precision.",
      "::mlir::ValueRange", "getRoundedResults", (ins), "", "return {};">,
    InterfaceMethod<"Whether it can just as well leave those in f32.",
      "bool", "canSkipRounding", (ins), "", "return false;">,
    InterfaceMethod<"Operands in which it is jointly linear, if `use` is one of them.",
      "::llvm::SmallVector<::mlir::OpOperand*>", "getLinearTerms", (ins "::mlir::OpOperand&":$use),
      "", "return {};">,
    InterfaceMethod<"The operand, if any, that the kernel adds to in the memory of its result.",
      "::mlir::OpOperand*", "getAccumulator", (ins), "", "return nullptr;">,
    InterfaceMethod<"Copies the operands and results whose strides the kernel cannot take.",
      "void", "arrangeOperands", (ins), "", "return;">,
    InterfaceMethod<"What it costs, if the device multiplies in tiles of `tile` rows and columns.",
      "::meshc::named::Work", "getWork", (ins "int64_t":$tile)>,
    InterfaceMethod<"The call, given the bytes that each tensor's address is a multiple of.",
      "::meshc::named::Call", "getCall", (ins "::meshc::named::Alignments":$alignmentOf)>
  ];
}

#endif  // MESHC_NAMED_INTERFACES
