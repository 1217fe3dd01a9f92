// RUN: meshc-opt %s --chunk-products --canonicalize | FileCheck %s

#target = #named.target<chunk_entries = 16>
!x = !named.tensor<f32[batch=16, io=2]>
!w = !named.tensor<f32[vocab=32, io=2]>
!logits = !named.tensor<f32[batch=16, vocab=32]>
!rows = !named.tensor<f32[batch=16]>
!scalar = !named.tensor<f32[]>

// Both gradients are made in the loop. The weights' is a running total, and the rows' a stack.
// CHECK-LABEL: "forward_and_backward"
// CHECK: %[[LOOP:.*]]:2 = named.scan chunks carry({{.*}}size = 2
// CHECK: named.einsum {{.*}} -> !named.tensor<f32[batch=8, vocab=32]>
// CHECK: named.reduce max {{.*}} -> !named.tensor<f32[batch=8]>
// CHECK: %[[DX:.*]] = named.einsum {{.*}} -> !named.tensor<f32[batch=8, io=2]>
// CHECK: %[[DW:.*]] = named.einsum {{.*}} -> !named.tensor<f32[vocab=32, io=2]>
// CHECK: %[[TOTAL:.*]] = named.add %arg0, %[[DW]]
// CHECK: named.yield %[[TOTAL]], %[[DX]]
// CHECK-NOT: named.einsum
// CHECK: named.output gradient %[[LOOP]]#0
named.program "forward_and_backward" attributes {target = #target} {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 16, 2>} : !x
    %w = named.input "w" {sizes = array<i64: 32, 2>} : !w
    %logits = named.einsum %x, %w : (!x, !w) -> !logits
    %peak = named.reduce max %logits : (!logits) -> !rows
    %g = named.sub %logits, %peak : (!logits, !rows) -> !logits
    %dx = named.einsum %g, %w : (!logits, !w) -> !x
    %dw = named.einsum %g, %x : (!logits, !x) -> !w
    named.output gradient %dw : !w
    named.output gradient %dx : !x
  }
}

// CHECK-LABEL: "needed_whole"
// CHECK-NOT: named.scan
named.program "needed_whole" attributes {target = #target} {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 16, 2>} : !x
    %w = named.input "w" {sizes = array<i64: 32, 2>} : !w
    %logits = named.einsum %x, %w : (!x, !w) -> !logits
    %peak = named.reduce max %logits : (!logits) -> !rows
    named.output prediction %peak : !rows
    named.output prediction %logits : !logits
  }
}

// Positions count over all the chunks.
// CHECK-LABEL: "positions"
// CHECK: named.iota : !named.tensor<i32[entry=512]>
// CHECK: named.scan chunks
// CHECK-NOT: named.iota
!flat = !named.tensor<f32[entry=512]>
!counts = !named.tensor<i32[entry=512]>
named.program "positions" attributes {target = #target} {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 16, 2>} : !x
    %w = named.input "w" {sizes = array<i64: 32, 2>} : !w
    %logits = named.einsum %x, %w : (!x, !w) -> !logits
    %flat = named.reshape %logits : (!logits) -> !flat
    %iota = named.iota : !counts
    %weights = named.cast %iota : (!counts) -> !flat
    %terms = named.mul %flat, %weights : (!flat, !flat) -> !flat
    %loss = named.reduce sum %terms : (!flat) -> !scalar
    named.output loss %loss : !scalar
  }
}
