// RUN: meshc-opt %s --merge-reductions | FileCheck %s --implicit-check-not=spmd.all_reduce

!scalar = !named.tensor<f32[]>
!a = !named.tensor<f32[a=4]>

// CHECK-LABEL: "partial_sums_are_added_first"
// CHECK: %[[X:.*]] = named.input "x"
// CHECK: %[[Y:.*]] = named.input "y"
// CHECK: %[[WHOLE:.*]] = named.input "whole"
// CHECK: %[[BOTH:.*]] = named.add %[[X]], %[[Y]]
// CHECK: %[[SUM:.*]] = spmd.all_reduce sum %[[BOTH]] over [0]
// CHECK: named.add %[[WHOLE]], %[[SUM]]
named.program "partial_sums_are_added_first" attributes {mesh = #named.mesh<x=2>} {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 4>} : !a
    %y = named.input "y" {sizes = array<i64: 4>} : !a
    %whole = named.input "whole" {sizes = array<i64: 4>} : !a
    %0 = spmd.all_reduce sum %x over [0] : (!a) -> !a
    %1 = spmd.all_reduce sum %y over [0] : (!a) -> !a
    %2 = named.add %0, %whole : (!a, !a) -> !a
    %3 = named.add %2, %1 : (!a, !a) -> !a
    named.output loss %3 : !a
  }
}

// CHECK-LABEL: "deferred_and_joined"
// CHECK: %[[PARTIAL:.*]] = named.reduce sum
// CHECK: spmd.all_reduce sum %[[PARTIAL]] over [0, 1] : (!named.tensor<f32[]>)
named.program "deferred_and_joined" attributes {mesh = #named.mesh<x=2, y=2>} {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 4>} : !a
    %0 = spmd.all_reduce sum %x over [1] : (!a) -> !a
    %1 = named.reduce sum %0 : (!a) -> !scalar
    %2 = spmd.all_reduce sum %1 over [0] : (!scalar) -> !scalar
    named.output loss %2 : !scalar
  }
}

// CHECK-LABEL: "other_groups_stay_apart"
// CHECK: spmd.all_reduce sum %{{.*}} over [0]
// CHECK: spmd.all_reduce sum %{{.*}} over [1]
// CHECK: named.add
named.program "other_groups_stay_apart" attributes {mesh = #named.mesh<x=2, y=2>} {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 4>} : !a
    %0 = spmd.all_reduce sum %x over [0] : (!a) -> !a
    %1 = spmd.all_reduce sum %x over [1] : (!a) -> !a
    %2 = named.add %0, %1 : (!a, !a) -> !a
    named.output loss %2 : !a
  }
}

// CHECK-LABEL: "not_past_a_maximum"
// CHECK: %[[SUM:.*]] = spmd.all_reduce
// CHECK: named.reduce max %[[SUM]]
named.program "not_past_a_maximum" attributes {mesh = #named.mesh<x=2>} {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 4>} : !a
    %0 = spmd.all_reduce sum %x over [0] : (!a) -> !a
    %1 = named.reduce max %0 : (!a) -> !scalar
    named.output loss %1 : !scalar
  }
}

// CHECK-LABEL: "not_where_more_would_be_sent"
// CHECK: %[[SMALL:.*]] = spmd.all_reduce {{.*}} -> !named.tensor<f32[]>
// CHECK: %[[SHARED:.*]] = spmd.all_reduce {{.*}} -> !named.tensor<f32[a=4]>
// CHECK: named.broadcast %[[SMALL]]
// CHECK: named.neg %[[SHARED]]
named.program "not_where_more_would_be_sent" attributes {mesh = #named.mesh<x=2>} {
  named.function @step {
    %s = named.input "s" {sizes = array<i64>} : !scalar
    %x = named.input "x" {sizes = array<i64: 4>} : !a
    %small = spmd.all_reduce sum %s over [0] : (!scalar) -> !scalar
    %shared = spmd.all_reduce sum %x over [0] : (!a) -> !a
    %large = named.broadcast %small : (!scalar) -> !a
    %negated = named.neg %shared : !a
    named.output loss %large : !a
    named.output loss %negated : !a
    named.output loss %shared : !a
  }
}

// CHECK-LABEL: "a_total_that_no_layer_reads_is_reduced_once"
// CHECK: %[[TOTALS:.*]]:2 = named.scan
// CHECK: spmd.all_reduce sum %{{.*}} over [1]
// CHECK: named.yield
// CHECK: spmd.all_reduce sum %[[TOTALS]]#0 over [0]
named.program "a_total_that_no_layer_reads_is_reduced_once" attributes {mesh = #named.mesh<x=2, y=2>} {
  named.function @step {
    %x = named.input "x" {sizes = array<i64>} : !scalar
    %zero = named.constant 0.0 : !scalar
    %0:2 = named.scan layers carry(%zero, %zero) over() {dim = "layers", size = 3, id = 0} : (!scalar, !scalar) -> (!scalar, !scalar) {
    ^bb0(%unread: !scalar, %read: !scalar):
      %1 = named.mul %x, %read : (!scalar, !scalar) -> !scalar
      %2 = spmd.all_reduce sum %1 over [0] : (!scalar) -> !scalar
      %3 = named.add %unread, %2 : (!scalar, !scalar) -> !scalar
      %4 = spmd.all_reduce sum %x over [1] : (!scalar) -> !scalar
      %5 = named.add %read, %4 : (!scalar, !scalar) -> !scalar
      named.yield %3, %5 : !scalar, !scalar
    }
    named.output loss %0#0 : !scalar
  }
}
