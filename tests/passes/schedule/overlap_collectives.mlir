// RUN: meshc-opt %s --start-collectives --overlap-collectives | FileCheck %s

!x = !named.tensor<f32[batch=4, in=8]>
!w = !named.tensor<f32[in=8, out=8]>
!y = !named.tensor<f32[batch=4, out=8]>

// CHECK-LABEL: "a_weights_gradient_hides_the_sum"
// CHECK: %[[DX:.*]] = named.einsum {{.*}} -> !named.tensor<f32[batch=4, in=8]>
// CHECK-NEXT: spmd.start all_reduce %[[DX]]
// CHECK-NEXT: named.einsum {{.*}} -> !named.tensor<f32[in=8, out=8]>
// CHECK: spmd.wait
named.program "a_weights_gradient_hides_the_sum" attributes {
    mesh = #named.mesh<x=2>, target = #named.target<overlap_percent = 100, network_byte_cost = 10>} {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 4, 8>} : !x
    %w = named.input "w" {sizes = array<i64: 8, 8>} : !w
    %dy = named.input "dy" {sizes = array<i64: 4, 8>} : !y
    %dw = named.einsum %x, %dy : (!x, !y) -> !w
    %dx = named.einsum %dy, %w : (!y, !w) -> !x
    %sum = spmd.all_reduce sum %dx over [0] : (!x) -> !x
    named.output loss %sum : !x
    named.output gradient %dw {name = "w"} : !w
  }
}

// Both products' results would be alive at once.
// CHECK-LABEL: "nothing_moves_past_the_budget"
// CHECK: spmd.start
// CHECK-NEXT: spmd.wait
named.program "nothing_moves_past_the_budget" attributes {
    mesh = #named.mesh<x=2>, target = #named.target<overlap_percent = 1, network_byte_cost = 10>} {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 4, 8>} : !x
    %w = named.input "w" {sizes = array<i64: 8, 8>} : !w
    %dy = named.input "dy" {sizes = array<i64: 4, 8>} : !y
    %dx = named.einsum %dy, %w : (!y, !w) -> !x
    %sum = spmd.all_reduce sum %dx over [0] : (!x) -> !x
    named.output loss %sum : !x
    %dw = named.einsum %x, %dy : (!x, !y) -> !w
    named.output gradient %dw {name = "w"} : !w
  }
}
