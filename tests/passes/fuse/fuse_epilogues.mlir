// RUN: meshc-opt %s --fuse-epilogues --canonicalize | FileCheck %s

#gpu = #named.target<product_epilogues = true>
!x = !named.tensor<f32[batch=4, in=8]>
!w = !named.tensor<f32[in=8, out=8]>
!y = !named.tensor<f32[batch=4, out=8]>
!out = !named.tensor<f32[out=8]>
!narrow_x = !named.tensor<bf16[batch=4, in=8]>
!narrow_w = !named.tensor<bf16[in=8, out=8]>
!narrow_y = !named.tensor<bf16[batch=4, out=8]>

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

// CHECK-LABEL: "gelu_keeps_its_argument"
// CHECK: %[[Y:.*]], %[[ARGUMENT:.*]] = named.fused_einsum gelu
// CHECK-NEXT: named.output loss %[[Y]]
// CHECK-NEXT: named.output gradient %[[ARGUMENT]]
named.program "gelu_keeps_its_argument" attributes {target = #gpu} {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 4, 8>} : !narrow_x
    %w = named.input "w" {sizes = array<i64: 8, 8>} : !narrow_w
    %0 = named.einsum %x, %w : (!narrow_x, !narrow_w) -> !narrow_y
    %1 = named.cast %0 : (!narrow_y) -> !y
    %2 = named.gelu %1 : !y
    %3 = named.cast %2 : (!y) -> !narrow_y
    named.output loss %3 : !narrow_y
    named.output gradient %0 : !narrow_y
  }
}

// CHECK-LABEL: "not_a_gelu_that_stays_in_f32"
// CHECK: named.gelu
named.program "not_a_gelu_that_stays_in_f32" attributes {target = #gpu} {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 4, 8>} : !narrow_x
    %w = named.input "w" {sizes = array<i64: 8, 8>} : !narrow_w
    %0 = named.einsum %x, %w : (!narrow_x, !narrow_w) -> !narrow_y
    %1 = named.cast %0 : (!narrow_y) -> !y
    %2 = named.gelu %1 : !y
    named.output loss %2 : !y
  }
}

// CHECK-LABEL: "the_gradients_of_gelu_and_its_bias"
// CHECK: %[[D:.*]] = named.fused_einsum gelu_gradient %[[X:.*]], %{{.*}} at
// CHECK-NEXT: %[[DW:.*]], %[[DBIAS:.*]] = named.fused_einsum sums %[[D]], %[[X]]
// CHECK-NEXT: named.output gradient %[[DBIAS]]
// CHECK-NEXT: named.output gradient %[[DW]]
named.program "the_gradients_of_gelu_and_its_bias" attributes {target = #gpu} {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 4, 8>} : !narrow_x
    %w = named.input "w" {sizes = array<i64: 8, 8>} : !narrow_w
    %kept = named.input "kept" {sizes = array<i64: 4, 8>} : !narrow_y
    %argument = named.cast %kept : (!narrow_y) -> !y
    %0 = named.einsum %x, %w : (!narrow_x, !narrow_w) -> !narrow_y
    %1 = named.cast %0 : (!narrow_y) -> !y
    %2 = named.gelu_gradient %1, %argument : (!y, !y) -> !y
    %dbias = named.reduce sum %2 : (!y) -> !out
    %3 = named.cast %2 : (!y) -> !narrow_y
    %dw = named.einsum %3, %x : (!narrow_y, !narrow_x) -> !w
    named.output gradient %dbias : !out
    named.output gradient %dw : !w
  }
}
