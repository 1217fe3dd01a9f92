// RUN: meshc-opt %s --fuse-epilogues --canonicalize | FileCheck %s

!x = !named.tensor<f32[batch=4, in=8]>
!w = !named.tensor<f32[in=8, out=8]>
!y = !named.tensor<f32[batch=4, out=8]>
!out = !named.tensor<f32[out=8]>
!batch = !named.tensor<f32[batch=4]>

// CHECK-LABEL: "a_bias_of_the_columns"
// CHECK: %[[BIAS:.*]] = named.input "bias"
// CHECK-NEXT: %[[Y:.*]] = named.einsum %{{.*}}, %{{.*}}, %[[BIAS]]
// CHECK-NEXT: named.output loss %[[Y]]
named.program "a_bias_of_the_columns" attributes {gpu = true} {
  %x = named.input "x" {sizes = array<i64: 4, 8>} : !x
  %w = named.input "w" {sizes = array<i64: 8, 8>} : !w
  %bias = named.input "bias" {sizes = array<i64: 8>} : !out
  %0 = named.einsum %x, %w : (!x, !w) -> !y
  %1 = named.add %0, %bias : (!y, !out) -> !y
  named.output loss %1 : !y
}

// CHECK-LABEL: "not_one_of_the_rows"
// CHECK: named.add
named.program "not_one_of_the_rows" attributes {gpu = true} {
  %x = named.input "x" {sizes = array<i64: 4, 8>} : !x
  %w = named.input "w" {sizes = array<i64: 8, 8>} : !w
  %bias = named.input "bias" {sizes = array<i64: 4>} : !batch
  %0 = named.einsum %x, %w : (!x, !w) -> !y
  %1 = named.add %0, %bias : (!y, !batch) -> !y
  named.output loss %1 : !y
}

// CHECK-LABEL: "not_if_a_loop_adds_it_for_nothing"
// CHECK: named.add
named.program "not_if_a_loop_adds_it_for_nothing" attributes {gpu = true} {
  %x = named.input "x" {sizes = array<i64: 4, 8>} : !x
  %w = named.input "w" {sizes = array<i64: 8, 8>} : !w
  %bias = named.input "bias" {sizes = array<i64: 8>} : !out
  %0 = named.einsum %x, %w : (!x, !w) -> !y
  %1 = named.add %0, %bias : (!y, !out) -> !y
  %2 = named.tanh %1 : !y
  named.output loss %2 : !y
}
