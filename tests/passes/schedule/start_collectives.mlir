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

!shards = !named.tensor<f32[layers=3, a=4]>
!stack = !named.tensor<f32[layers=3, a=8]>
!token = !named.tensor<!named.token[]>

// CHECK-LABEL: "by_layer"
// CHECK: named.yield
// CHECK-NEXT: }
// CHECK-NEXT: spmd.wait %{{.*}} :
named.program "by_layer" attributes {mesh = #named.mesh<x=2>} {
  named.function @step {
    %own = named.input "w" {sizes = array<i64: 3, 8>} : !shards
    %w, %token = spmd.start all_gather %own over [0] {by_layer} : (!shards) -> !stack, !token
    %x = named.input "x" {sizes = array<i64: 8>} : !whole
    %y = named.scan layers carry(%x) over(%w) {dim = "layers", size = 3, id = 0} : (!whole, !stack) -> !whole {
    ^bb0(%h: !whole, %room: !whole):
      %weight = spmd.wait %token for %room : !token for !whole
      %next = named.mul %h, %weight : (!whole, !whole) -> !whole
      named.yield %next : !whole
    }
    named.output loss %y : !whole
  }
}
