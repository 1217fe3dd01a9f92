// RUN: meshc-opt %s --fuse-epilogues --canonicalize | FileCheck %s

#gpu = #named.target<narrow_calls = true, product_bias = true, busy_rows = 8192, long_row = 2048,
                     busy_column_sums = 4096, launch_bound_entries = 262144, recompute_percent = 210>
!x = !named.tensor<f32[batch=4, in=8]>
!w = !named.tensor<f32[in=8, out=8]>
!y = !named.tensor<f32[batch=4, out=8]>
!out = !named.tensor<f32[out=8]>
!batch = !named.tensor<f32[batch=4]>

// CHECK-LABEL: "a_bias_of_the_columns"
// CHECK: %[[BIAS:.*]] = named.input "bias"
// CHECK-NEXT: %[[Y:.*]] = named.einsum %{{.*}}, %{{.*}}, %[[BIAS]]
// CHECK-NEXT: named.output loss %[[Y]]
named.program "a_bias_of_the_columns" attributes {target = #gpu} {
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
named.program "not_one_of_the_rows" attributes {target = #gpu} {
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
named.program "not_if_a_loop_adds_it_for_nothing" attributes {target = #gpu} {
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
!pairs = !named.tensor<bf16[out=8, two=2]>
!column = !named.tensor<bf16[out=8, two=1]>
!narrow_out = !named.tensor<bf16[out=8]>

// CHECK-LABEL: "not_one_that_is_strided_behind_its_cast"
// CHECK: named.add
named.program "not_one_that_is_strided_behind_its_cast" attributes {target = #gpu} {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 4, 8>} : !narrow_x
    %w = named.input "w" {sizes = array<i64: 8, 8>} : !narrow_w
    %pairs = named.input "pairs" {sizes = array<i64: 8, 2>} : !pairs
    %column = named.slice %pairs {dim = "two", start = 1} : (!pairs) -> !column
    %view = named.reshape %column : (!column) -> !narrow_out
    %bias = named.cast %view : (!narrow_out) -> !out
    %0 = named.einsum %x, %w : (!narrow_x, !narrow_w) -> !narrow_y
    %1 = named.cast %0 : (!narrow_y) -> !y
    %2 = named.add %1, %bias : (!y, !out) -> !y
    %3 = named.cast %2 : (!y) -> !narrow_y
    named.output loss %3 : !narrow_y
  }
}

// CHECK-LABEL: "a_running_total"
// CHECK: ^bb0(%[[TOTAL:[a-z0-9]+]]:
// CHECK-NEXT: %[[NEXT:.*]] = named.einsum %{{.*}}, %{{.*}}, %[[TOTAL]]
// CHECK-NEXT: named.yield %[[NEXT]]
named.program "a_running_total" {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 4, 8>} : !x
    %w = named.input "w" {sizes = array<i64: 8, 8>} : !w
    %start = named.input "start" {sizes = array<i64: 4, 8>} : !y
    %last = named.scan layers carry(%start) over() {dim = "layers", size = 3, id = 0} : (!y) -> !y {
    ^bb0(%total: !y):
      %0 = named.einsum %x, %w : (!x, !w) -> !y
      %1 = named.add %total, %0 : (!y, !y) -> !y
      named.yield %1 : !y
    }
    named.output loss %last : !y
  }
}
