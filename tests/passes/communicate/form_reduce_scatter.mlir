// RUN: meshc-opt %s --form-reduce-scatter | FileCheck %s --implicit-check-not=spmd.

!whole = !named.tensor<f32[a=8]>
!half = !named.tensor<f32[a=4]>

// CHECK-LABEL: "through_elementwise_ops"
// CHECK: %[[X:.*]] = named.input "x"
// CHECK: %[[BIAS:.*]] = named.input "bias"
// CHECK-DAG: %[[SUM:.*]] = spmd.reduce_scatter %[[X]] over [0] {dim = "a"}
// CHECK-DAG: %[[OWN:.*]] = spmd.own_slice %[[BIAS]] over [0] {dim = "a"}
// CHECK: named.add %[[SUM]], %[[OWN]] {{.*}} -> !named.tensor<f32[a=4]>
named.program "through_elementwise_ops" attributes {mesh = #named.mesh<x=2>} {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 8>} : !whole
    %bias = named.input "bias" {sizes = array<i64: 8>} : !whole
    %sum = spmd.all_reduce sum %x over [0] : (!whole) -> !whole
    %biased = named.add %sum, %bias : (!whole, !whole) -> !whole
    %own = spmd.own_slice %biased over [0] {dim = "a"} : (!whole) -> !half
    named.output loss %own : !half
  }
}

// CHECK-LABEL: "other_axes_reduce_the_part"
// CHECK: %[[PART:.*]] = spmd.reduce_scatter %{{.*}} over [1]
// CHECK: spmd.all_reduce sum %[[PART]] over [0] : (!named.tensor<f32[a=4]>)
named.program "other_axes_reduce_the_part" attributes {mesh = #named.mesh<x=2, y=2>} {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 8>} : !whole
    %sum = spmd.all_reduce sum %x over [0, 1] : (!whole) -> !whole
    %own = spmd.own_slice %sum over [1] {dim = "a"} : (!whole) -> !half
    named.output loss %own : !half
  }
}

// CHECK-LABEL: "a_slice_over_more_axes"
// CHECK: %[[PART:.*]] = spmd.reduce_scatter %{{.*}} over [0]
// CHECK: spmd.own_slice %[[PART]] over [1]
named.program "a_slice_over_more_axes" attributes {mesh = #named.mesh<x=2, y=2>} {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 8>} : !whole
    %sum = spmd.all_reduce sum %x over [0] : (!whole) -> !whole
    %own = spmd.own_slice %sum over [0, 1] {dim = "a"} : (!whole) -> !named.tensor<f32[a=2]>
    named.output loss %own : !named.tensor<f32[a=2]>
  }
}

// CHECK-LABEL: "a_sum_that_is_needed_whole"
// CHECK: %[[SUM:.*]] = spmd.all_reduce
// CHECK: spmd.own_slice %[[SUM]]
named.program "a_sum_that_is_needed_whole" attributes {mesh = #named.mesh<x=2>} {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 8>} : !whole
    %sum = spmd.all_reduce sum %x over [0] : (!whole) -> !whole
    %own = spmd.own_slice %sum over [0] {dim = "a"} : (!whole) -> !half
    named.output loss %own : !half
    named.output loss %sum : !whole
  }
}

// CHECK-LABEL: "a_maximum_is_no_sum"
// CHECK: %[[PEAK:.*]] = spmd.all_reduce max
// CHECK: spmd.own_slice %[[PEAK]]
named.program "a_maximum_is_no_sum" attributes {mesh = #named.mesh<x=2>} {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 8>} : !whole
    %peak = spmd.all_reduce max %x over [0] : (!whole) -> !whole
    %own = spmd.own_slice %peak over [0] {dim = "a"} : (!whole) -> !half
    named.output loss %own : !half
  }
}
