// RUN: meshc-opt %s --widen-library-calls | FileCheck %s

!x = !named.tensor<bf16[batch=4, in=8]>
!w = !named.tensor<bf16[in=8, out=8]>
!y = !named.tensor<bf16[batch=4, out=8]>

// CHECK-LABEL: "on_a_cpu"
// CHECK-COUNT-2: named.cast {{.*}} -> !named.tensor<f32
// CHECK-NEXT: %[[Y:.*]] = named.einsum {{.*}} -> !named.tensor<f32[batch=4, out=8]>
// CHECK-NEXT: named.cast %[[Y]] {{.*}} -> !named.tensor<bf16[batch=4, out=8]>
named.program "on_a_cpu" {
  %x = named.input "x" {sizes = array<i64: 4, 8>} : !x
  %w = named.input "w" {sizes = array<i64: 8, 8>} : !w
  %0 = named.einsum %x, %w : (!x, !w) -> !y
  named.output loss %0 : !y
}

// CHECK-LABEL: "not_on_a_gpu"
// CHECK-NOT: named.cast
named.program "not_on_a_gpu" attributes {gpu = true} {
  %x = named.input "x" {sizes = array<i64: 4, 8>} : !x
  %w = named.input "w" {sizes = array<i64: 8, 8>} : !w
  %0 = named.einsum %x, %w : (!x, !w) -> !y
  named.output loss %0 : !y
}
