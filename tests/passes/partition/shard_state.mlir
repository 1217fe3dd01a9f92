// RUN: meshc-opt %s --shard-state | FileCheck %s

!x = !named.tensor<f32[batch=4, a=3, b=8]>
!w = !named.tensor<f32[a=3, b=8]>
!bias = !named.tensor<f32[a=3]>

// The weight is cut along the dimension that divides, and the bias, which has none, is padded.
// CHECK-LABEL: "update_works_on_shards"
// CHECK-SAME: layout = "batch:x,b@x:x,a@x:x"
// CHECK-SAME: padded = ["a@x"]
// CHECK: %[[W:.*]] = named.variable "w" {{.*}}[a=3, "b@x"=8]>
// CHECK: %[[WHOLE:.*]] = named.regroup %[[W]] {{.*}} -> !named.tensor<f32[a=3, b=8]>
// CHECK: %[[M:.*]] = named.variable "m/w" {{.*}}[a=3, "b@x"=8]>
// CHECK: named.mul %{{.*}}, %[[WHOLE]]
// CHECK: %[[G:.*]] = named.regroup {{.*}} -> !named.tensor<f32[a=3, "b@x"=8]>
// CHECK: named.output gradient %[[G]]
// CHECK: named.add %[[M]], %[[G]]
named.program "update_works_on_shards" attributes {mesh = "x:2", layout = "batch:x", zero = 1} {
  %x = named.input "x" {sizes = array<i64: 4, 3, 8>, example_rank = 1} : !x
  %w = named.variable "w" {sizes = array<i64: 3, 8>} : !w
  %bias = named.variable "bias" {sizes = array<i64: 3>} : !bias
  %m = named.variable "m/w" {sizes = array<i64: 3, 8>, state} : !w
  %y = named.mul %x, %w : (!x, !w) -> !x
  %g = named.reduce sum %y : (!x) -> !w
  named.output gradient %g {variable = "w"} : !w
  %next = named.add %m, %g : (!w, !w) -> !w
  named.assign %m = %next : !w
  %moved = named.sub %w, %next : (!w, !w) -> !w
  named.assign %w = %moved : !w
}

// What only a dead stack captures is no part of the update, though no gradient needs it.
// CHECK-LABEL: "dead_stack"
// CHECK-NOT: named.scan
// CHECK-NOT: named.tanh
named.program "dead_stack" attributes {mesh = "x:2", layout = "batch:x", zero = 1} {
  %x = named.input "x" {sizes = array<i64: 4, 3, 8>, example_rank = 1} : !x
  %w = named.variable "w" {sizes = array<i64: 3, 8>} : !w
  %g = named.reduce sum %x : (!x) -> !w
  named.output gradient %g {variable = "w"} : !w
  %captured = named.tanh %w : !w
  %unread = named.scan carry(%x) over() {dim = "layers", id = 0 : i64, size = 2 : i64} : (!x) -> !x {
  ^bb0(%h: !x):
    %y = named.mul %h, %captured : (!x, !w) -> !x
    named.yield %y : !x
  }
  %moved = named.sub %w, %g : (!w, !w) -> !w
  named.assign %w = %moved : !w
}
