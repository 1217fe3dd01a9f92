// RUN: meshc-opt %s --verify-roundtrip | FileCheck %s

!t = !named.tensor<f32[a=4, b=8]>

named.program "p" attributes {mesh = #named.mesh<x=2, y=2>} {
  named.function @step {
    // CHECK: %[[X:.*]] = named.input
    %x = named.input "x" {sizes = array<i64: 4, 8>} : !t
    // CHECK: spmd.all_reduce max %[[X]] over [0, 1]
    %0 = spmd.all_reduce max %x over [0, 1] : (!t) -> !t
    // CHECK: spmd.all_gather %[[X]] over [1, 0] {dim = "a"} : {{.*}} -> !named.tensor<f32[a=16, b=8]>
    %1 = spmd.all_gather %x over [1, 0] {dim = "a"} : (!t) -> !named.tensor<f32[a=16, b=8]>
    // CHECK: spmd.own_slice %[[X]] over [0] {dim = "b"}
    %2 = spmd.own_slice %x over [0] {dim = "b"} : (!t) -> !named.tensor<f32[a=4, b=4]>
    // CHECK: spmd.reduce_scatter %[[X]] over [1] {dim = "a"}
    %3 = spmd.reduce_scatter %x over [1] {dim = "a"} : (!t) -> !named.tensor<f32[a=2, b=8]>
    // CHECK: spmd.all_to_all %[[X]] over [0] {concat_dim = "b", split_dim = "a"}
    %4 = spmd.all_to_all %x over [0] {split_dim = "a", concat_dim = "b"} : (!t) -> !named.tensor<f32[a=2, b=16]>
    // CHECK: spmd.permute %[[X]] over [0, 1] {shift = 0 : i64, transpose}
    %5 = spmd.permute %x over [0, 1] {shift = 0, transpose} : (!t) -> !t
    // CHECK: spmd.coordinate 1 : !named.tensor<i32[]>
    %6 = spmd.coordinate 1 : !named.tensor<i32[]>
  }
}
