// RUN: meshc-opt %s --narrow-frozen-weights | FileCheck %s

!wide = !named.tensor<f32[a=8]>
!narrow = !named.tensor<bf16[a=8]>

// CHECK: @rounded {{.*}} : !named.tensor<bf16[a=8]>
// CHECK: @also_exact {{.*}} : !named.tensor<f32[a=8]>
// CHECK: %[[W:.*]] = named.read @rounded
// CHECK: named.mul %[[W]],
named.program "p" attributes {precision = 1 : i32} {
  named.variable frozen @rounded {sizes = array<i64: 8>, base} : !wide
  named.variable frozen @also_exact {sizes = array<i64: 8>, base} : !wide
  named.function @step {
    %w = named.read @rounded : !wide
    %v = named.read @also_exact : !wide
    %x = named.cast %w : (!wide) -> !narrow
    %y = named.cast %v : (!wide) -> !narrow
    %z = named.mul %x, %y : (!narrow, !narrow) -> !narrow
    named.output loss %v : !wide
  }
}
