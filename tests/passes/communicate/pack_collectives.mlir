// RUN: meshc-opt %s --pack-collectives | FileCheck %s --implicit-check-not=spmd.own_slice

!t = !named.tensor<f32[a=6, b=8]>

// CHECK-LABEL: "outermost_already"
// CHECK: named.function
// CHECK-NEXT: %[[X:.*]] = named.input
// CHECK-NEXT: spmd.all_gather %[[X]] over [0] {dim = "a"}
// CHECK-NEXT: spmd.reduce_scatter %[[X]] over [0] {dim = "a"}
// CHECK-NEXT: }
named.program "outermost_already" attributes {mesh = #named.mesh<x=2>} {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 6, 8>} : !t
    %0 = spmd.all_gather %x over [0] {dim = "a"} : (!t) -> !named.tensor<f32[a=12, b=8]>
    %1 = spmd.reduce_scatter %x over [0] {dim = "a"} : (!t) -> !named.tensor<f32[a=3, b=8]>
  }
}

// CHECK-LABEL: "all_gather"
// CHECK: %[[BLOCKS:.*]] = spmd.all_gather {{.*}} {dim = "member"} {{.*}} -> !named.tensor<f32[member=2, a=6, b=8]>
// CHECK: %[[MOVED:.*]] = named.broadcast %[[BLOCKS]] {{.*}} -> !named.tensor<f32[a=6, member=2, b=8]>
// CHECK: named.reshape %[[MOVED]] {{.*}} -> !named.tensor<f32[a=6, b=16]>
named.program "all_gather" attributes {mesh = #named.mesh<x=2>} {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 6, 8>} : !t
    %0 = spmd.all_gather %x over [0] {dim = "b"} : (!t) -> !named.tensor<f32[a=6, b=16]>
  }
}

// CHECK-LABEL: "reduce_scatter"
// CHECK: %[[BLOCKS:.*]] = named.broadcast {{.*}} -> !named.tensor<f32[member=2, a=6, b=4]>
// CHECK: spmd.reduce_scatter %[[BLOCKS]] over [0] {dim = "member"}
named.program "reduce_scatter" attributes {mesh = #named.mesh<x=2>} {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 6, 8>} : !t
    %0 = spmd.reduce_scatter %x over [0] {dim = "b"} : (!t) -> !named.tensor<f32[a=6, b=4]>
  }
}

// Only the side that is not outermost needs a transpose.
// CHECK-LABEL: "all_to_all"
// CHECK: %[[BLOCKS:.*]] = named.broadcast {{.*}} -> !named.tensor<f32[member=2, a=6, b=4]>
// CHECK: spmd.all_to_all %[[BLOCKS]] over [0] {concat_dim = "member", split_dim = "member"}
// CHECK-NOT: named.broadcast
// CHECK: -> !named.tensor<f32[a=12, b=4]>
named.program "all_to_all" attributes {mesh = #named.mesh<x=2>} {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 6, 8>} : !t
    %0 = spmd.all_to_all %x over [0] {split_dim = "b", concat_dim = "a"} : (!t) -> !named.tensor<f32[a=12, b=4]>
  }
}

// CHECK-LABEL: "own_slice"
// CHECK: spmd.coordinate 1
// CHECK: named.gather {{.*}} {dim = "member"} {{.*}} -> !named.tensor<f32[a=6, b=4]>
named.program "own_slice" attributes {mesh = #named.mesh<x=3, y=2>} {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 6, 8>} : !t
    %0 = spmd.own_slice %x over [1] {dim = "b"} : (!t) -> !named.tensor<f32[a=6, b=4]>
  }
}
