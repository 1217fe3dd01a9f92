// RUN: meshc-opt %s --split-microbatches --split-input-file --verify-diagnostics | FileCheck %s

!x = !named.tensor<f32[batch=6, a=4]>
!w = !named.tensor<f32[a=4]>
!stack = !named.tensor<f32[layers=3, a=4]>

// A layer's sum over the examples leaves the scan, past the factor that all microbatches share.
// CHECK-LABEL: "sums_leave_the_scan"
// CHECK: named.function @step attributes {microbatch_dim = "batch"
// CHECK: %[[X:.*]] = named.input "x" {{.*}}[batch=6, a=4]>
// CHECK: spmd.own_slice %[[X]] over [0] {{.*}} -> !named.tensor<f32[batch=2, a=4]>
// CHECK: %[[SCAN:.*]]:2 = named.scan
// CHECK-NOT: spmd.all_reduce
// CHECK: named.yield
// CHECK: spmd.all_reduce sum %[[SCAN]]#1 over [0]
named.program "sums_leave_the_scan" {
  named.variable trained @"w.{}" {sizes = array<i64: 3, 4>, stacked} : !stack
  named.function @step attributes {microbatches = 3} {
    %x = named.input "x" {sizes = array<i64: 6, 4>, example_rank = 1} : !x
    %w = named.read @"w.{}" : !stack
    %y, %g = named.scan layers carry(%x) over(%w) {dim = "layers", size = 3, id = 0} : (!x, !stack) -> (!x, !stack) {
    ^bb0(%h: !x, %own: !w):
      %sum = named.reduce sum %h : (!x) -> !w
      %scaled = named.mul %sum, %own : (!w, !w) -> !w
      named.yield %h, %scaled : !x, !w
    }
    named.output gradient %g {name = "w.{}"} : !stack
  }
}

// -----

!x = !named.tensor<f32[batch=6]>
!s = !named.tensor<f32[]>

named.program "coupled" {
  named.variable trained @w {sizes = array<i64>} : !s
  named.function @step attributes {microbatches = 3} {
    %x = named.input "x" {sizes = array<i64: 6>, example_rank = 1} : !x
    %w = named.read @w : !s
    %y = named.mul %x, %w : (!x, !s) -> !x
    // expected-error @below {{this sum combines the examples, and each of them then needs its result}}
    %total = named.reduce sum %y : (!x) -> !s
    // expected-note @below {{the result is needed by div}}
    %shares = named.div %y, %total : (!x, !s) -> !x
    %loss = named.reduce max %shares : (!x) -> !s
    named.output loss %loss : !s
  }
}
