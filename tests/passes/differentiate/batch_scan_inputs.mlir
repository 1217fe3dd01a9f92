// RUN: meshc-opt %s --split-input-file --batch-scan-inputs --canonicalize | FileCheck %s

!h = !named.tensor<f32[batch=2, out=4]>
!x = !named.tensor<f32[batch=2, in=3]>
!xs = !named.tensor<f32[time=5, batch=2, in=3]>
!w = !named.tensor<f32[in=3, out=4]>
!b = !named.tensor<f32[out=4]>

// CHECK-LABEL: "cell"
// CHECK: %[[T:.*]] = named.tanh %{{.*}} : !named.tensor<f32[time=5, batch=2, in=3]>
// CHECK: %[[P:.*]] = named.einsum %[[T]]
// CHECK: %[[Z:.*]] = named.add %[[P]]
// CHECK: named.scan time carry(%{{.*}}) over(%[[Z]])
// CHECK-NOT: named.einsum
named.program "cell" {
  named.function @step {
    %h0 = named.input "h" {sizes = array<i64: 2, 4>} : !h
    %xs = named.input "x" {sizes = array<i64: 5, 2, 3>} : !xs
    %w = named.input "w" {sizes = array<i64: 3, 4>} : !w
    %b = named.input "b" {sizes = array<i64: 4>} : !b
    %end = named.scan time carry(%h0) over(%xs) {dim = "time", size = 5, id = 0} : (!h, !xs) -> !h {
    ^bb0(%h: !h, %x: !x):
      %t = named.tanh %x : !x
      %p = named.einsum %t, %w : (!x, !w) -> !h
      %z = named.add %p, %b : (!h, !b) -> !h
      %next = named.mul %z, %h : (!h, !h) -> !h
      named.yield %next : !h
    }
    named.output prediction %end : !h
  }
}

// -----

!scalar = !named.tensor<f32[]>
!x = !named.tensor<f32[batch=2, in=3]>
!xs = !named.tensor<f32[time=5, batch=2, in=3]>
!w = !named.tensor<f32[in=3, vocab=50]>
!logits = !named.tensor<f32[batch=2, vocab=50]>

// CHECK-LABEL: "loss_in_chunks"
// CHECK-NOT: named.einsum
// CHECK: named.scan
// CHECK: named.einsum
named.program "loss_in_chunks" {
  named.function @step {
    %zero = named.constant 0.0 : !scalar
    %xs = named.input "x" {sizes = array<i64: 5, 2, 3>} : !xs
    %w = named.input "w" {sizes = array<i64: 3, 50>} : !w
    %end = named.scan time carry(%zero) over(%xs) {dim = "time", size = 5, id = 0} : (!scalar, !xs) -> !scalar {
    ^bb0(%total: !scalar, %x: !x):
      %logits = named.einsum %x, %w : (!x, !w) -> !logits
      %own = named.reduce max %logits : (!logits) -> !scalar
      %next = named.add %total, %own : (!scalar, !scalar) -> !scalar
      named.yield %next : !scalar
    }
    named.output loss %end : !scalar
  }
}
