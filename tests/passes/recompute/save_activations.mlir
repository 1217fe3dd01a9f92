// RUN: meshc-opt %s --save-activations --canonicalize | FileCheck %s

!wide = !named.tensor<f32[a=4, b=64]>
!narrow = !named.tensor<f32[a=4]>
!history = !named.tensor<f32[layers=3, a=4, b=64]>

// The product and the collective run once, so their small result is kept.
// CHECK-LABEL: "costly_ops_run_once"
// CHECK: %[[FORWARD:.*]]:2 = named.scan {{.*}} -> (!named.tensor<f32[a=4, b=64]>, !named.tensor<f32[layers=3, a=4]>)
// CHECK: named.einsum
// CHECK: %[[SUM:.*]] = spmd.all_reduce
// CHECK: named.yield %{{.*}}, %[[SUM]]
// CHECK: named.scan layers carry(%{{.*}}) over(%[[FORWARD]]#1) {adjoint
// CHECK-NOT: named.einsum
// CHECK-NOT: spmd.all_reduce
// CHECK: named.yield
named.program "costly_ops_run_once" attributes {mesh = #named.mesh<x=2>} {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 4, 64>} : !wide
    %y, %history = named.scan layers carry(%x) over() {dim = "layers", size = 3, id = 0} : (!wide) -> (!wide, !history) {
    ^bb0(%h: !wide):
      %partial = named.einsum %h, %h : (!wide, !wide) -> !narrow
      %sum = spmd.all_reduce sum %partial over [0] : (!narrow) -> !narrow
      %next = named.div %h, %sum : (!wide, !narrow) -> !wide
      named.yield %next, %h : !wide, !wide
    }
    %g = named.scan layers carry(%y) over(%history) {dim = "layers", size = 3, id = 0, reverse, adjoint} : (!wide, !history) -> !wide {
    ^bb0(%d: !wide, %h: !wide):
      %partial = named.einsum %h, %h : (!wide, !wide) -> !narrow
      %sum = spmd.all_reduce sum %partial over [0] : (!narrow) -> !narrow
      %next = named.div %d, %sum : (!wide, !narrow) -> !wide
      named.yield %next : !wide
    }
    named.output gradient %g : !wide
  }
}

// One tensor is kept, and the two that follow from it are computed again.
// CHECK-LABEL: "cheap_ops_run_again"
// CHECK: %[[FORWARD:.*]]:2 = named.scan
// CHECK: named.scan layers carry(%{{.*}}) over(%[[FORWARD]]#1) {adjoint
// CHECK: named.sin
// CHECK: named.cos
named.program "cheap_ops_run_again" {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 4, 64>} : !wide
    %y, %history = named.scan layers carry(%x) over() {dim = "layers", size = 3, id = 0} : (!wide) -> (!wide, !history) {
    ^bb0(%h: !wide):
      %sin = named.sin %h : !wide
      %cos = named.cos %h : !wide
      %next = named.mul %sin, %cos : (!wide, !wide) -> !wide
      named.yield %next, %h : !wide, !wide
    }
    %g = named.scan layers carry(%y) over(%history) {dim = "layers", size = 3, id = 0, reverse, adjoint} : (!wide, !history) -> !wide {
    ^bb0(%d: !wide, %h: !wide):
      %sin = named.sin %h : !wide
      %cos = named.cos %h : !wide
      %half = named.mul %d, %sin : (!wide, !wide) -> !wide
      %next = named.mul %half, %cos : (!wide, !wide) -> !wide
      named.yield %next : !wide
    }
    named.output gradient %g : !wide
  }
}
