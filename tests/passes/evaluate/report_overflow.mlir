// RUN: meshc-opt %s --report-overflow | FileCheck %s

!a = !named.tensor<f32[a=4]>

named.program "f16" attributes {precision = 2 : i32} {
  // CHECK-LABEL: @predict
  // CHECK: %[[Y:.*]] = named.einsum
  // CHECK: named.abs %[[Y]]
  // CHECK: named.output overflow
  named.function @predict {
    %x = named.input "x" {sizes = array<i64: 4>} : !a
    %y = named.einsum %x, %x : (!a, !a) -> !a
    named.output prediction %y : !a
  }

  // CHECK-LABEL: @step
  // CHECK-NOT: overflow
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 4>} : !a
    %y = named.einsum %x, %x : (!a, !a) -> !a
    named.output loss %y : !a
    named.update [] by() {
    ^bb0:
    }
  }
}
