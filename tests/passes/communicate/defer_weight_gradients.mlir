// RUN: meshc-opt %s --defer-weight-gradients | FileCheck %s

!x = !named.tensor<f32[batch=2, a=4]>
!y = !named.tensor<f32[batch=2, b=4]>
!w = !named.tensor<f32[a=4, b=4]>
!xs = !named.tensor<f32[layers=3, batch=2, a=4]>
!ws = !named.tensor<f32[layers=3, a=4, b=4]>
!chunks = !named.tensor<f32[chunk=1, layers=3, a=4, b=4]>
!slots = !named.tensor<f32[slot=1, batch=2, a=4]>

// Only the incoming gradient is stashed, as the layers' inputs are still there.
// CHECK: overlap_budget = 96
// CHECK: spmd.task 3 inputs
// CHECK-NOT: named.add
// CHECK: named.yield %{{.*}}, %{{.*}} :
// CHECK: spmd.task 3 weights
// CHECK: named.scan layers carry() over
// CHECK: named.einsum {{.*}} -> !named.tensor<f32[a=4, b=4]>
// CHECK-NEXT: named.add
// The first stage sends nothing, and so runs the whole task.
// CHECK: timetable = [array<i32: 2, 3, 0, 0, 0, 0, 0, 0, 3, 0, 0, 0, 0, 0>,
// CHECK-SAME: array<i32: 3, 3, 0, 0, 0, 0, 0, 1, 3, 0, 0, 0, 0, 0, 4, 3, 0, 0, 0, 0, 0>]
named.program "p" attributes {
    mesh = #named.mesh<x=2>, target = #named.target<overlap_percent = 100>} {
  named.function @step {
    %xs = named.input "xs" {sizes = array<i64: 3, 2, 4>} : !xs
    %ws = named.input "ws" {sizes = array<i64: 3, 4, 4>} : !ws
    %zeros = named.input "zeros" {sizes = array<i64: 1, 3, 4, 4>} : !chunks
    %totals:2 = spmd.pipeline(%zeros) over [0] : (!chunks) -> (!chunks, !slots) {
    ^bb0(%chunks: !chunks, %slots: !slots):
      spmd.task 3 (%chunks, %slots) by [2 : i32, 4 : i32] attributes {reverse} : !chunks, !slots {
      ^bb0(%old: !ws, %received: !x):
        %sent, %new = named.scan layers carry(%received) over(%xs, %ws, %old)
            {dim = "layers", size = 3, id = 0, reverse, adjoint} : (!x, !xs, !ws, !ws) -> (!x, !ws) {
        ^bb0(%g: !x, %x: !x, %w: !w, %total: !w):
          %dy = named.reshape %g : (!x) -> !y
          %dx = named.einsum %dy, %w : (!y, !w) -> !x
          %dw = named.einsum %x, %dy : (!x, !y) -> !w
          %sum = named.add %total, %dw : (!w, !w) -> !w
          named.yield %dx, %sum : !x, !w
        }
        spmd.finish %new, %sent : !ws, !x
      }
      spmd.task 4 () by [] { spmd.finish }
    } {microbatches = 1, timetable = [array<i32: 2,3,0,0,0,0,0, 0,3,0,0,0,0,0>,
                                      array<i32: 0,3,0,0,0,0,0, 1,3,0,0,0,0,0>]}
    named.output gradient %totals#0 {name = "w"} : !chunks
  }
}
