// RUN: meshc-opt %s --hoist-invariants | FileCheck %s

!t = !named.tensor<f32[a=4]>
!stack = !named.tensor<f32[layers=3, a=4]>

// The collective leaves the loop too. What reads the carried value or a slice stays.
// CHECK: %[[EXP:.*]] = named.exp
// CHECK-NEXT: %[[SUM:.*]] = spmd.all_reduce sum %[[EXP]]
// CHECK-NEXT: named.scan
// CHECK-NEXT: ^bb0(%[[H:.*]]: {{.*}}, %[[OWN:.*]]: {{.*}}):
// CHECK-NEXT: %[[SCALED:.*]] = named.mul %[[OWN]], %[[SUM]]
// CHECK-NEXT: named.add %[[H]], %[[SCALED]]
named.program "p" attributes {mesh = #named.mesh<x=2>} {
  named.variable trained @w {sizes = array<i64: 3, 4>} : !stack
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 4>} : !t
    %w = named.read @w : !stack
    %y = named.scan layers carry(%x) over(%w) {dim = "layers", size = 3, id = 0} : (!t, !stack) -> !t {
    ^bb0(%h: !t, %own: !t):
      %exp = named.exp %x : !t
      %sum = spmd.all_reduce sum %exp over [0] : (!t) -> !t
      %scaled = named.mul %own, %sum : (!t, !t) -> !t
      %next = named.add %h, %scaled : (!t, !t) -> !t
      named.yield %next : !t
    }
  }
}
