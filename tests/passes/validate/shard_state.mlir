// RUN: meshc-opt %s --split-input-file --shard-state | FileCheck %s

!x = !named.tensor<f32[batch=4, a=3, b=8]>
!w = !named.tensor<f32[a=3, b=8]>
!bias = !named.tensor<f32[a=3]>

// The weight is cut along the dimension that divides, and the bias, which has none, is padded.
// CHECK: layout = #named.layout<batch:x, "b@x":x, "a@x":x>
// CHECK-SAME: padded = ["a@x"]
named.program "p" attributes {mesh = #named.mesh<x=2>, layout = #named.layout<batch:x>, zero = 1} {
  // CHECK: @w {{.*}}[a=3, "b@x"=8]>
  named.variable trained @w {sizes = array<i64: 3, 8>} : !w
  // CHECK: @bias {{.*}}["a@x"=3]>
  named.variable frozen @bias {sizes = array<i64: 3>} : !bias
  // State follows its parameter, whatever its name.
  // CHECK: @"m/bias" of @w {{.*}}[a=3, "b@x"=8]>
  named.variable optimizer_state @"m/bias" of @w {sizes = array<i64: 3, 8>} : !w

  // CHECK: %[[W:.*]] = named.read @w {{.*}}[a=3, "b@x"=8]>
  // CHECK: %[[WHOLE:.*]] = named.regroup %[[W]] {{.*}} -> !named.tensor<f32[a=3, b=8]>
  // CHECK: %[[M:.*]] = named.read @"m/bias" {{.*}}[a=3, "b@x"=8]>
  // CHECK: named.mul %{{.*}}, %[[WHOLE]]
  // CHECK: %[[G:.*]] = named.regroup {{.*}} -> !named.tensor<f32[a=3, "b@x"=8]>
  // CHECK: named.update [@w] by(%[[G]] :
  // CHECK: %[[NEXT:.*]] = named.add %[[M]], %{{.*}} -> !named.tensor<f32[a=3, "b@x"=8]>
  // CHECK: named.sub %[[W]], %[[NEXT]]
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 4, 3, 8>, example_rank = 1} : !x
    %w = named.read @w : !w
    %m = named.read @"m/bias" : !w
    %y = named.mul %x, %w : (!x, !w) -> !x
    %sum = named.reduce sum %y : (!x) -> !w
    named.update [@w] by(%sum : !w) {
    ^bb0(%g: !w):
      %next = named.add %m, %g : (!w, !w) -> !w
      named.assign %m = %next : !w
      %moved = named.sub %w, %next : (!w, !w) -> !w
      named.assign %w = %moved : !w
    }
  }

  // CHECK: named.function @evaluate
  // CHECK: %[[SHARD:.*]] = named.read @bias {{.*}}["a@x"=3]>
  // CHECK: named.regroup %[[SHARD]]
  named.function @evaluate {
    %bias = named.read @bias : !bias
    named.output metric %bias : !bias
  }
}

// -----

!table = !named.tensor<f32[vocab=9, d=8]>
!ids = !named.tensor<i32[looked_up=4]>
!rows = !named.tensor<f32[looked_up=4, d=8]>

// A table that is trained by rows is cut along them, and neither it nor its gradient is regrouped.
// CHECK: named.program "sparse"
// CHECK-NOT: named.regroup
// CHECK: named.read_rows {{.*}}["vocab@x"=9, d=8]>
// CHECK-NOT: named.regroup
// CHECK: named.write_rows {{.*}} -> !named.tensor<f32["vocab@x"=9, d=8]>
named.program "sparse" attributes {mesh = #named.mesh<x=2>, layout = #named.layout<batch:x>, zero = 3} {
  named.variable trained @table {sizes = array<i64: 9, 8>} : !table
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 4>, example_rank = 1} : !named.tensor<i32[batch=4]>
    %table = named.read @table : !table
    %ids = named.sort %x {operandSegmentSizes = array<i32: 1, 0>} : (!named.tensor<i32[batch=4]>) -> !ids
    %rows = named.read_rows %table, %ids : (!table, !ids) -> !rows
    named.update [@table] by(%rows : !rows) {
    ^bb0(%g: !rows):
      %next = named.write_rows %table, %ids, %g : (!table, !ids, !rows) -> !table
      named.assign %table = %next : !table
    }
  }
}
