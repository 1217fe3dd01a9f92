// RUN: meshc-opt %s --sum-in-last-microbatch | FileCheck %s

!whole = !named.tensor<f32[a=8, b=8]>
!rows = !named.tensor<f32[a=4, b=8]>
!columns = !named.tensor<f32[a=8, b=4]>

// A member's columns are no one stretch of memory, so they cannot be scattered in place.
// CHECK-LABEL: "in_place"
// CHECK: %[[TOTALS:.*]]:2 = spmd.pipeline
// CHECK: %[[G:.*]] = named.add
// CHECK-NEXT: %[[SUM:.*]], %{{.*}} = spmd.start reduce_scatter %[[G]] over [0] {bucket, last}
// CHECK-NEXT: %[[H:.*]] = named.add
// CHECK-NEXT: spmd.finish %[[SUM]], %[[H]]
// CHECK: spmd.own_slice %[[TOTALS]]#0
// CHECK-NEXT: spmd.reduce_scatter %[[TOTALS]]#1
named.program "in_place" attributes {
    mesh = #named.mesh<x=2>, target = #named.target<overlap_percent = 8>} {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 8, 8>} : !whole
    %totals:2 = spmd.pipeline(%x, %x) over [] : (!whole, !whole) -> (!whole, !whole) {
    ^bb0(%g: !whole, %h: !whole):
      spmd.task 0 (%g, %h) by [0 : i32, 0 : i32] : !whole, !whole {
      ^bb0(%old_g: !whole, %old_h: !whole):
        %new_g = named.add %old_g, %x : (!whole, !whole) -> !whole
        %new_h = named.add %old_h, %x : (!whole, !whole) -> !whole
        spmd.finish %new_g, %new_h : !whole, !whole
      }
    } {microbatches = 2, timetable = []}
    %g = spmd.reduce_scatter %totals#0 over [0] {dim = "a"} : (!whole) -> !rows
    %h = spmd.reduce_scatter %totals#1 over [0] {dim = "b"} : (!whole) -> !columns
    named.output gradient %g {name = "g"} : !rows
    named.output gradient %h {name = "h"} : !columns
  }
}
