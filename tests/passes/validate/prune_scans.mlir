// RUN: meshc-opt %s --prune-scans | FileCheck %s

!s = !named.tensor<f32[]>
!stack = !named.tensor<f32[layers=3]>

// The second value is not read after the scan, but the next layer reads it. The third feeds only
// itself, and takes its stack and its start with it.
// CHECK-LABEL: "unread"
// CHECK: %[[X:.*]] = named.input
// CHECK-NOT: named.exp
// CHECK: %[[SCAN:.*]]:2 = named.scan layers carry(%[[X]], %[[X]]) over()
// CHECK-NEXT: ^bb0
// CHECK-NEXT: named.mul
// CHECK-NEXT: named.sin
// CHECK-NEXT: named.yield
// CHECK: named.output loss %[[SCAN]]#0
named.program "unread" {
  named.variable trained @w {sizes = array<i64: 3>} : !stack
  named.function @step {
    %x = named.input "x" {sizes = array<i64>} : !s
    %w = named.read @w : !stack
    %start = named.exp %x : !s
    %y:3 = named.scan layers carry(%x, %x, %start) over(%w) {dim = "layers", size = 3, id = 0} : (!s, !s, !s, !stack) -> (!s, !s, !s) {
    ^bb0(%a: !s, %b: !s, %c: !s, %own: !s):
      %0 = named.mul %a, %b : (!s, !s) -> !s
      %1 = named.sin %a : !s
      %2 = named.add %c, %own : (!s, !s) -> !s
      named.yield %0, %1, %2 : !s, !s, !s
    }
    named.output loss %y#0 : !s
  }
}
