// RUN: meshc-opt %s --defer-sums | FileCheck %s

!t = !named.tensor<f32[a=4]>
!stack = !named.tensor<f32[layers=3, a=4]>

// Only the sum that is accumulated moves. The next layer needs the other.
// CHECK-LABEL: "gradients_wait_for_the_last_microbatch"
// CHECK: %[[SCAN:.*]]:2 = named.scan
// CHECK: %[[SIN:.*]] = named.sin
// CHECK-NEXT: %[[NEXT:.*]] = spmd.all_reduce sum %[[SIN]] over [0]
// CHECK-NEXT: %[[COS:.*]] = named.cos
// CHECK-NEXT: named.yield %[[NEXT]], %[[COS]]
// CHECK: spmd.all_reduce sum %[[SCAN]]#1 over [0, 1]
named.program "gradients_wait_for_the_last_microbatch" attributes {mesh = #named.mesh<x=2>, layout = #named.layout<a:x>} {
  named.function @step attributes {microbatches = 2} {
    %x = named.input "x" {sizes = array<i64: 8>} : !t
    %y, %g = named.scan layers carry(%x) over() {dim = "layers", size = 3, id = 0} : (!t) -> (!t, !stack) {
    ^bb0(%h: !t):
      %sin = named.sin %h : !t
      %next = spmd.all_reduce sum %sin over [0] : (!t) -> !t
      %cos = named.cos %h : !t
      %sum = spmd.all_reduce sum %cos over [0] : (!t) -> !t
      named.yield %next, %sum : !t, !t
    }
    %total = spmd.all_reduce sum %g over [1] : (!stack) -> !stack
    named.output gradient %total : !stack
  }
}
