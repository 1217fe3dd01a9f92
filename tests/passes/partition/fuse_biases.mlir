// RUN: meshc-opt %s --fuse-biases --canonicalize | FileCheck %s

!x = !named.tensor<f32[batch=4, in=8]>
!w = !named.tensor<f32[in=8, out=8]>
!y = !named.tensor<f32[batch=4, out=8]>
!out = !named.tensor<f32[out=8]>
!batch = !named.tensor<f32[batch=4]>

// CHECK-LABEL: "a_bias_of_the_columns"
// CHECK: %[[BIAS:.*]] = named.input "bias"
// CHECK-NEXT: %[[Y:.*]] = named.einsum %{{.*}}, %{{.*}}, %[[BIAS]]
// CHECK-NEXT: named.output loss %[[Y]]
named.program "a_bias_of_the_columns" {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 4, 8>} : !x
    %w = named.input "w" {sizes = array<i64: 8, 8>} : !w
    %bias = named.input "bias" {sizes = array<i64: 8>} : !out
    %0 = named.einsum %x, %w : (!x, !w) -> !y
    %1 = named.add %0, %bias : (!y, !out) -> !y
    named.output loss %1 : !y
  }
}

// CHECK-LABEL: "not_one_of_the_rows"
// CHECK: named.add
named.program "not_one_of_the_rows" {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 4, 8>} : !x
    %w = named.input "w" {sizes = array<i64: 8, 8>} : !w
    %bias = named.input "bias" {sizes = array<i64: 4>} : !batch
    %0 = named.einsum %x, %w : (!x, !w) -> !y
    %1 = named.add %0, %bias : (!y, !batch) -> !y
    named.output loss %1 : !y
  }
}

// CHECK-LABEL: "not_if_a_loop_adds_it_for_nothing"
// CHECK: named.add
named.program "not_if_a_loop_adds_it_for_nothing" {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 4, 8>} : !x
    %w = named.input "w" {sizes = array<i64: 8, 8>} : !w
    %bias = named.input "bias" {sizes = array<i64: 8>} : !out
    %0 = named.einsum %x, %w : (!x, !w) -> !y
    %1 = named.add %0, %bias : (!y, !out) -> !y
    %2 = named.tanh %1 : !y
    named.output loss %2 : !y
  }
}

!narrow_x = !named.tensor<bf16[batch=4, in=8]>
!narrow_w = !named.tensor<bf16[in=8, out=8]>
!narrow_y = !named.tensor<bf16[batch=4, out=8]>

// CHECK-LABEL: "the_argument_of_a_gelu"
// CHECK: %[[BIAS:.*]] = named.cast {{.*}} -> !named.tensor<bf16[out=8]>
// CHECK-NEXT: %[[SUM:.*]] = named.einsum %{{.*}}, %{{.*}}, %[[BIAS]]
// CHECK-NEXT: %[[WIDE:.*]] = named.cast %[[SUM]]
// CHECK-NEXT: named.gelu %[[WIDE]]
named.program "the_argument_of_a_gelu" {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 4, 8>} : !narrow_x
    %w = named.input "w" {sizes = array<i64: 8, 8>} : !narrow_w
    %bias = named.input "bias" {sizes = array<i64: 8>} : !out
    %0 = named.einsum %x, %w : (!narrow_x, !narrow_w) -> !narrow_y
    %1 = named.cast %0 : (!narrow_y) -> !y
    %2 = named.add %1, %bias : (!y, !out) -> !y
    %3 = named.gelu %2 : !y
    named.output loss %3 : !y
  }
}

!grouped_x = !named.tensor<f32[batch=4, group=2, length=3, in=8]>
!grouped_w = !named.tensor<f32[group=2, in=8, columns=7, heads=5]>
!row = !named.tensor<f32[heads=5, columns=7]>
!grouped_y = !named.tensor<f32[batch=4, group=2, length=3, heads=5, columns=7]>

// The kernel will write this result in another order than the bias has.
// CHECK-LABEL: "a_result_that_is_no_matrix"
// CHECK: named.add
named.program "a_result_that_is_no_matrix" {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 4, 2, 3, 8>} : !grouped_x
    %w = named.input "w" {sizes = array<i64: 2, 8, 7, 5>} : !grouped_w
    %bias = named.input "bias" {sizes = array<i64: 5, 7>} : !row
    %0 = named.einsum %x, %w : (!grouped_x, !grouped_w) -> !grouped_y
    %1 = named.add %0, %bias : (!grouped_y, !row) -> !grouped_y
    named.output loss %1 : !grouped_y
  }
}
