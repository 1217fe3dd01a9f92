// RUN: meshc-opt %s --bucket-gradients | FileCheck %s

!a = !named.tensor<f32[a=4]>
!stack = !named.tensor<f32[layers=3, a=4]>
!large = !named.tensor<f32[a=8388608]>

// CHECK-LABEL: "a_layer_is_one_bucket"
// CHECK: %[[STACKS:.*]]:4 = named.scan
// CHECK: spmd.all_reduce
// CHECK: %[[STARTED:.*]]:2, %[[TOKEN:.*]] = spmd.start all_reduce {{.*}} {bucket}
// CHECK-NEXT: named.yield %{{.*}}, %[[STARTED]]#0, %[[STARTED]]#1, %[[TOKEN]]
// CHECK: %[[SUMS:.*]]:2 = spmd.wait %[[STACKS]]#3 for %[[STACKS]]#1, %[[STACKS]]#2
// CHECK-NEXT: named.output gradient %[[SUMS]]#0
named.program "a_layer_is_one_bucket" attributes {mesh = #named.mesh<x=2>} {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 4>} : !a
    %0:3 = named.scan layers carry(%x) over() {dim = "layers", size = 3, id = 0} : (!a) -> (!a, !stack, !stack) {
    ^bb0(%g: !a):
      %next = spmd.all_reduce sum %g over [0] : (!a) -> !a
      %1 = named.exp %g : !a
      %2 = spmd.all_reduce sum %1 over [0] : (!a) -> !a
      %3 = named.sin %g : !a
      %4 = spmd.all_reduce sum %3 over [0] : (!a) -> !a
      named.yield %next, %2, %4 : !a, !a, !a
    }
    named.output gradient %0#1 : !stack
    named.output gradient %0#2 : !stack
  }
}

// CHECK-LABEL: "a_full_bucket_starts"
// CHECK: spmd.start all_reduce
// CHECK-NEXT: named.exp
// CHECK-NEXT: spmd.start all_reduce
// CHECK-NEXT: spmd.wait
named.program "a_full_bucket_starts" attributes {mesh = #named.mesh<x=2>} {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 8388608>} : !large
    %y = named.input "y" {sizes = array<i64: 4>} : !a
    %0 = spmd.all_reduce sum %x over [0] : (!large) -> !large
    %1 = named.exp %y : !a
    %2 = spmd.all_reduce sum %1 over [0] : (!a) -> !a
    named.output gradient %0 : !large
    named.output gradient %2 : !a
  }
}

// CHECK-LABEL: "gradients_travel_in_16_bits"
// CHECK: spmd.start all_reduce %{{.*}} over [0] {bucket} : (!named.tensor<bf16[a=4]>)
// CHECK-NEXT: %[[SUM:.*]] = spmd.wait
// CHECK-NEXT: named.cast %[[SUM]] {{.*}} -> !named.tensor<f32[a=4]>
named.program "gradients_travel_in_16_bits" attributes {mesh = #named.mesh<x=2>, reduce_precision = 1 : i32} {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 4>} : !a
    %0 = spmd.all_reduce sum %x over [0] : (!a) -> !a
    named.output gradient %0 : !a
  }
}
