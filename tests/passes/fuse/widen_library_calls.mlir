// RUN: meshc-opt %s --widen-library-calls | FileCheck %s

#gpu = #named.target<narrow_calls = true, product_bias = true, busy_rows = 8192, long_row = 2048,
                     busy_column_sums = 4096, launch_bound_entries = 262144, recompute_percent = 210>
!x = !named.tensor<bf16[batch=4, in=8]>
!w = !named.tensor<bf16[in=8, out=8]>
!y = !named.tensor<bf16[batch=4, out=8]>

// CHECK-LABEL: "on_a_cpu"
// CHECK-COUNT-2: named.cast {{.*}} -> !named.tensor<f32
// CHECK-NEXT: %[[Y:.*]] = named.einsum {{.*}} -> !named.tensor<f32[batch=4, out=8]>
// CHECK-NEXT: named.cast %[[Y]] {{.*}} -> !named.tensor<bf16[batch=4, out=8]>
named.program "on_a_cpu" {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 4, 8>} : !x
    %w = named.input "w" {sizes = array<i64: 8, 8>} : !w
    %0 = named.einsum %x, %w : (!x, !w) -> !y
    named.output loss %0 : !y
  }
}

// CHECK-LABEL: "not_on_a_gpu"
// CHECK-NOT: named.cast
named.program "not_on_a_gpu" attributes {target = #gpu} {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 4, 8>} : !x
    %w = named.input "w" {sizes = array<i64: 8, 8>} : !w
    %0 = named.einsum %x, %w : (!x, !w) -> !y
    named.output loss %0 : !y
  }
}
