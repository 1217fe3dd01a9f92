// RUN: meshc-opt %s --batch-scan-sums --prune-scans --canonicalize | FileCheck %s

!d = !named.tensor<f32[batch=2, out=4]>
!h = !named.tensor<f32[batch=2, in=3]>
!hs = !named.tensor<f32[time=5, batch=2, in=3]>
!w = !named.tensor<f32[in=3, out=4]>
!b = !named.tensor<f32[out=4]>

// CHECK: %[[HS:.*]] = named.input "h"
// CHECK: %[[SCAN:.*]]:2 = named.scan time
// CHECK-NOT: named.einsum
// CHECK: named.yield
// CHECK-DAG: named.einsum %[[HS]], %[[SCAN]]#1
// CHECK-DAG: named.reduce sum %[[SCAN]]#1
named.program "cell" {
  named.function @step {
    %hs = named.input "h" {sizes = array<i64: 5, 2, 3>} : !hs
    %d0 = named.input "d" {sizes = array<i64: 2, 4>} : !d
    %w0 = named.input "w" {sizes = array<i64: 3, 4>} : !w
    %b0 = named.input "b" {sizes = array<i64: 4>} : !b
    %end:3 = named.scan time carry(%d0, %w0, %b0) over(%hs) {adjoint, reverse, dim = "time", size = 5, id = 0} : (!d, !w, !b, !hs) -> (!d, !w, !b) {
    ^bb0(%d: !d, %w: !w, %b: !b, %h: !h):
      %next = named.tanh %d : !d
      %product = named.einsum %h, %next : (!h, !d) -> !w
      %w1 = named.add %w, %product : (!w, !w) -> !w
      %sum = named.reduce sum %next : (!d) -> !b
      %b1 = named.add %b, %sum : (!b, !b) -> !b
      named.yield %next, %w1, %b1 : !d, !w, !b
    }
    named.output gradient %end#1 : !w
    named.output gradient %end#2 : !b
  }
}
