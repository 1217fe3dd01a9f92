// RUN: meshc-opt %s --start-collectives | FileCheck %s

!half = !named.tensor<f32[a=4]>
!whole = !named.tensor<f32[a=8]>

// CHECK: %[[B:.*]], %[[T:.*]] = spmd.start all_reduce %{{.*}} over [0] {reduction = 1 : i32}
// CHECK-NEXT: %[[MAX:.*]] = spmd.wait %[[T]] for %[[B]]
// CHECK-NEXT: spmd.start permute %[[MAX]] over [0] {shift = 1 : i64}
// CHECK-NEXT: %[[MOVED:.*]] = spmd.wait
// CHECK-NEXT: spmd.start all_gather %[[MOVED]] {{.*}} -> !named.tensor<f32[a=8]>,
// CHECK-NEXT: %[[ALL:.*]] = spmd.wait
// CHECK-NEXT: named.output loss %[[ALL]]
named.program "p" attributes {mesh = #named.mesh<x=2>} {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 8>} : !half
    %max = spmd.all_reduce max %x over [0] : (!half) -> !half
    %moved = spmd.permute %max over [0] {shift = 1} : (!half) -> !half
    %all = spmd.all_gather %moved over [0] {dim = "a"} : (!half) -> !whole
    named.output loss %all : !whole
  }
}
