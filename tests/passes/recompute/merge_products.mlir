// RUN: meshc-opt %s --merge-products --canonicalize | FileCheck %s

!x = !named.tensor<bf16[batch=4, in=8]>
!gates = !named.tensor<f32[layers=3, gate=16, in=8]>
!ups = !named.tensor<f32[layers=3, head=2, depth=4, in=8]>
!narrow_gates = !named.tensor<bf16[layers=3, gate=16, in=8]>
!narrow_ups = !named.tensor<bf16[layers=3, head=2, depth=4, in=8]>
!gate = !named.tensor<bf16[gate=16, in=8]>
!up = !named.tensor<bf16[head=2, depth=4, in=8]>
!a = !named.tensor<bf16[batch=4, gate=16]>
!b = !named.tensor<bf16[batch=4, head=2, depth=4]>
!as = !named.tensor<bf16[layers=3, batch=4, gate=16]>
!bs = !named.tensor<bf16[layers=3, batch=4, head=2, depth=4]>

// Both scans read one working copy, and the first keeps one result for the second.
// CHECK-LABEL: "one_input"
// CHECK: %[[JOINED:.*]] = named.concat
// CHECK-NEXT: %[[COPY:.*]] = named.cast %[[JOINED]] {{.*}} -> !named.tensor<bf16[layers=3, "merged columns"=24, in=8]>
// CHECK-NEXT: %[[FORWARD:.*]]:2 = named.scan layers carry(%{{.*}}) over(%[[COPY]])
// CHECK: %[[BOTH:.*]] = named.einsum
// CHECK-NEXT: named.yield %{{.*}}, %[[BOTH]]
// CHECK: named.scan layers carry(%{{.*}}) over(%[[COPY]], %[[FORWARD]]#1)
// CHECK-COUNT-2: named.slice {{.*}} start = 16
named.program "one_input" {
  named.variable trained @gates {sizes = array<i64: 3, 16, 8>} : !gates
  named.variable trained @ups {sizes = array<i64: 3, 2, 4, 8>} : !ups
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 4, 8>} : !x
    %gates = named.read @gates : !gates
    %ups = named.read @ups : !ups
    %0 = named.cast %gates : (!gates) -> !narrow_gates
    %1 = named.cast %ups : (!ups) -> !narrow_ups
    %y, %as, %bs = named.scan layers carry(%x) over(%0, %1) {dim = "layers", size = 3, id = 0}
        : (!x, !narrow_gates, !narrow_ups) -> (!x, !as, !bs) {
    ^bb0(%h: !x, %gate: !gate, %up: !up):
      %a = named.einsum %h, %gate : (!x, !gate) -> !a
      %b = named.einsum %h, %up : (!x, !up) -> !b
      named.yield %h, %a, %b : !x, !a, !b
    }
    %g = named.scan layers carry(%y) over(%1, %bs) {dim = "layers", size = 3, id = 0, reverse, adjoint}
        : (!x, !narrow_ups, !bs) -> !x {
    ^bb0(%d: !x, %up: !up, %b: !b):
      %next = named.einsum %b, %up : (!b, !up) -> !x
      named.yield %next : !x
    }
    named.output gradient %g : !x
  }
}
