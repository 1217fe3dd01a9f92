// RUN: meshc-opt %s --split-collectives | FileCheck %s

!x = !named.tensor<f32[rows=2, in=7]>
!w = !named.tensor<f32[in=7, out=7]>
!y = !named.tensor<f32[rows=2, out=7]>

// CHECK-LABEL: "a_product_and_its_sum"
// CHECK: %[[Y0:.*]] = named.einsum {{.*}} -> !named.tensor<f32[rows=1, out=7]>
// CHECK-NEXT: %[[Y1:.*]] = named.einsum
// CHECK-NEXT: %[[SUM0:.*]] = spmd.all_reduce sum %[[Y0]]
// CHECK-NEXT: %[[SUM1:.*]] = spmd.all_reduce sum %[[Y1]]
// CHECK-NEXT: named.concat %[[SUM0]], %[[SUM1]]
named.program "a_product_and_its_sum" attributes {
    mesh = #named.mesh<x=2>, target = #named.target<overlap_percent = 8, network_byte_cost = 10>} {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 2, 7>} : !x
    %w = named.input "w" {sizes = array<i64: 7, 7>} : !w
    %y = named.einsum %x, %w : (!x, !w) -> !y
    %sum = spmd.all_reduce sum %y over [0] : (!y) -> !y
    named.output loss %sum : !y
  }
}

// CHECK-LABEL: "launches_cost_more_than_is_hidden"
// CHECK-NOT: named.concat
named.program "launches_cost_more_than_is_hidden" attributes {
    mesh = #named.mesh<x=2>,
    target = #named.target<overlap_percent = 8, launch_cost = 1000, network_byte_cost = 10>} {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 2, 7>} : !x
    %w = named.input "w" {sizes = array<i64: 7, 7>} : !w
    %y = named.einsum %x, %w : (!x, !w) -> !y
    %sum = spmd.all_reduce sum %y over [0] : (!y) -> !y
    named.output loss %sum : !y
  }
}
