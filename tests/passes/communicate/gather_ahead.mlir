// RUN: meshc-opt %s --gather-ahead | FileCheck %s

!half = !named.tensor<f32[a=4]>
!whole = !named.tensor<f32[a=8]>
!stack = !named.tensor<f32[layers=3, a=4]>

// The carried value is not known a layer ahead.
// CHECK-LABEL: "only_parameters"
// CHECK: ^bb0(%[[H:.*]]: !named.tensor<f32[a=4]>, %[[W:.*]]: !named.tensor<f32[a=4]>)
// CHECK-NEXT: %[[ROOM:.*]], %[[TOKEN:.*]] = spmd.start all_gather %[[W]] over [0] {ahead}
// CHECK-NEXT: %[[AHEAD:.*]] = spmd.wait %[[TOKEN]] for %[[ROOM]]
// CHECK-NEXT: %[[X:.*]] = spmd.all_gather %[[H]]
// CHECK-NEXT: named.mul %[[X]], %[[AHEAD]]
named.program "only_parameters" attributes {mesh = #named.mesh<x=2>, zero = 3} {
  named.variable trained @"w.{}" {sizes = array<i64: 3, 8>, stacked} : !stack
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 8>} : !half
    %w = named.read @"w.{}" : !stack
    %y = named.scan layers carry(%x) over(%w) {dim = "layers", size = 3, id = 0} : (!half, !stack) -> !half {
    ^bb0(%h: !half, %own: !half):
      %all = spmd.all_gather %h over [0] {dim = "a"} : (!half) -> !whole
      %weight = spmd.all_gather %own over [0] {dim = "a"} : (!half) -> !whole
      %product = named.mul %all, %weight : (!whole, !whole) -> !whole
      %next = spmd.own_slice %product over [0] {dim = "a"} : (!whole) -> !half
      named.yield %next : !half
    }
    named.output loss %y : !half
  }
}
