// RUN: meshc-opt %s --form-pipeline --verify-collectives | FileCheck %s
// RUN: meshc-opt %s --form-pipeline --mlir-print-debuginfo --mlir-print-local-scope | FileCheck %s --check-prefix=LINES

!i = !named.tensor<i32[]>
!s = !named.tensor<f32[]>
!stack = !named.tensor<f32[layers=2]>

// CHECK-LABEL: "a_count_gets_an_earlier_loop"
// CHECK: %[[COUNT:.*]] = spmd.pipeline(%{{.*}}) over []
// CHECK: %[[GLOBAL:.*]] = spmd.all_reduce sum %[[COUNT]] over [0]
// CHECK: %[[LOSS:.*]] = spmd.pipeline(%{{.*}}) over []
// CHECK: named.div %{{.*}}, %[[GLOBAL]]
// CHECK: named.output loss %[[LOSS]]
named.program "a_count_gets_an_earlier_loop" attributes {mesh = #named.mesh<x=2>} {
  named.function @step attributes {microbatches = 4} {
    %microbatch = spmd.coordinate 1 : !i
    %x = named.cast %microbatch : (!i) -> !s
    %count = spmd.all_reduce sum %x over [0, 1] : (!s) -> !s
    %share = named.div %x, %count : (!s, !s) -> !s
    %loss = spmd.all_reduce sum %share over [1] : (!s) -> !s
    named.output loss %loss : !s
  }
}

// What precedes and follows the stack gets a task of its own, and only the last stage adds to the loss.
// CHECK-LABEL: "a_split_scan_becomes_stages"
// CHECK: %[[RESULTS:.*]]:2 = spmd.pipeline(%{{.*}}) over [0]
// CHECK: spmd.task 0
// CHECK: named.cast
// CHECK: spmd.task 1
// CHECK: named.scan {{.*}} size = 1
// CHECK: spmd.task 2
// CHECK: named.sin
// CHECK: spmd.all_reduce sum %[[RESULTS]]#0 over [0]
named.program "a_split_scan_becomes_stages" attributes {mesh = #named.mesh<x=2>, layout = #named.layout<layers:x>, interleave = 2} {
  named.variable trained @"w.{}" {sizes = array<i64: 4>, stacked} : !stack
  named.function @step attributes {microbatches = 4} {
    %w = named.read @"w.{}" : !stack
    %microbatch = spmd.coordinate 1 : !i
    %x = named.cast %microbatch : (!i) -> !s
    %y = named.scan layers carry(%x) over(%w) {dim = "layers", size = 2, id = 0} : (!s, !stack) -> !s {
    ^bb0(%h: !s, %own: !s):
      %next = named.mul %h, %own : (!s, !s) -> !s
      named.yield %next : !s
    }
    %term = named.sin %y : !s
    %loss = spmd.all_reduce sum %term over [1] : (!s) -> !s
    named.output loss %loss : !s
  }
}

// LINES-LABEL: "what_is_in_flight_keeps_its_line"
// LINES: spmd.pipeline
// LINES-NEXT: ^bb0({{.*}}slot={{[0-9]+}}, layers=2]> loc("model.cc":7:1)
named.program "what_is_in_flight_keeps_its_line" attributes {mesh = #named.mesh<x=2>, layout = #named.layout<layers:x>} {
  named.function @step attributes {microbatches = 4} {
    %microbatch = spmd.coordinate 1 : !i
    %x = named.cast %microbatch : (!i) -> !s
    %y, %kept = named.scan layers carry(%x) over() {dim = "layers", size = 2, id = 0} : (!s) -> (!s, !stack) {
    ^bb0(%h: !s):
      %next = named.sin %h : !s loc("model.cc":7:1)
      named.yield %next, %next : !s, !s
    }
    %g = named.scan layers carry(%y) over(%kept) {dim = "layers", size = 2, id = 0, reverse, adjoint} : (!s, !stack) -> !s {
    ^bb0(%d: !s, %own: !s):
      %next = named.mul %d, %own : (!s, !s) -> !s
      named.yield %next : !s
    }
    %loss = spmd.all_reduce sum %g over [1] : (!s) -> !s
    named.output loss %loss : !s
  }
}
