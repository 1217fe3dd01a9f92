// RUN: meshc-opt %s --apply-precision --cse --canonicalize | FileCheck %s

!x = !named.tensor<f32[rows=4, in=8]>
!renamed = !named.tensor<f32[batch=4, in=8]>
!w = !named.tensor<f32[in=8, out=8]>
!y = !named.tensor<f32[batch=4, out=8]>
!stack = !named.tensor<f32[layers=3, in=8, out=8]>

// CHECK-LABEL: "views_and_sums_carry_16_bits"
// CHECK: %[[X:.*]] = named.cast {{.*}} -> !named.tensor<bf16[rows=4, in=8]>
// CHECK: %[[VIEW:.*]] = named.reshape %[[X]]
// CHECK: %[[PARTIAL:.*]] = named.einsum %[[VIEW]], {{.*}} -> !named.tensor<bf16[batch=4, out=8]>
// CHECK: %[[SUM:.*]] = spmd.all_reduce sum %[[PARTIAL]]
// CHECK: %[[Y:.*]] = named.cast %[[SUM]] {{.*}} -> !named.tensor<f32[batch=4, out=8]>
// CHECK: named.exp %[[Y]]
named.program "views_and_sums_carry_16_bits" attributes {mesh = #named.mesh<x=2>, precision = 1 : i32} {
  named.variable trained @w {sizes = array<i64: 8, 8>} : !w
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 4, 8>} : !x
    %w = named.read @w : !w
    %0 = named.reshape %x : (!x) -> !renamed
    %1 = named.einsum %0, %w : (!renamed, !w) -> !y
    %2 = spmd.all_reduce sum %1 over [0] : (!y) -> !y
    %3 = named.exp %2 : !y
    named.output loss %3 : !y
  }
}

// CHECK-LABEL: "a_gradient_stays_f32"
// CHECK: %[[G:.*]] = named.einsum {{.*}}<f16[batch=4, out=8]>) -> !named.tensor<f32[in=8, out=8]>
// CHECK-NEXT: named.output gradient %[[G]]
named.program "a_gradient_stays_f32" attributes {precision = 2 : i32} {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 4, 8>} : !renamed
    %y = named.input "y" {sizes = array<i64: 4, 8>} : !y
    %0 = named.einsum %x, %y : (!renamed, !y) -> !w
    named.output gradient %0 : !w
  }
}

// CHECK-LABEL: "a_stack_is_rounded_once"
// CHECK: %[[ALL:.*]] = named.cast {{.*}} -> !named.tensor<bf16[layers=3, in=8, out=8]>
// CHECK: named.scan layers carry(%{{.*}}) over(%[[ALL]])
named.program "a_stack_is_rounded_once" attributes {precision = 1 : i32} {
  named.variable trained @w {sizes = array<i64: 3, 8, 8>} : !stack
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 4, 8>} : !renamed
    %w = named.read @w : !stack
    %0 = named.scan layers carry(%x) over(%w) {dim = "layers", size = 3, id = 0} : (!renamed, !stack) -> !renamed {
    ^bb0(%h: !renamed, %own: !w):
      %1 = named.einsum %h, %own : (!renamed, !w) -> !y
      %2 = named.reshape %1 : (!y) -> !renamed
      named.yield %2 : !renamed
    }
    named.output loss %0 : !renamed
  }
}
