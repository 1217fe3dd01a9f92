// RUN: meshc-opt %s --canonicalize | FileCheck %s

!scalar = !named.tensor<f32[]>
!a = !named.tensor<f32[a=4]>
!b = !named.tensor<f32[b=4]>

// CHECK-LABEL: "identities"
// CHECK: named.function
// CHECK-NEXT: %[[X:.*]] = named.input
// CHECK-NEXT: named.output loss %[[X]]
named.program "identities" {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 4>} : !a
    %zero = named.constant 0.0 : !scalar
    %one = named.constant 1.0 : !scalar
    %sum = named.add %zero, %x : (!scalar, !a) -> !a
    %product = named.mul %sum, %one : (!a, !scalar) -> !a
    %there = named.reshape %product : (!a) -> !b
    %back = named.reshape %there : (!b) -> !a
    named.output loss %back : !a
  }
}

// CHECK-LABEL: "a_scan_drops_what_nothing_reads"
// CHECK: named.scan layers carry(%{{.*}}) over() {{.*}} -> !named.tensor<f32[]> {
named.program "a_scan_drops_what_nothing_reads" {
  named.function @step {
    %x = named.input "x" {sizes = array<i64>} : !scalar
    %stack = named.input "stack" {sizes = array<i64: 4>} : !a
    %last, %all = named.scan layers carry(%x) over(%stack) {dim = "a", size = 4, id = 0} : (!scalar, !a) -> (!scalar, !a) {
    ^bb0(%carried: !scalar, %slice: !scalar):
      %next = named.exp %carried : !scalar
      named.yield %next, %carried : !scalar, !scalar
    }
    named.output loss %last : !scalar
  }
}

// CHECK-LABEL: "a_scan_reads_each_stack_once"
// CHECK: named.scan layers carry(%{{[0-9]+}}) over(%{{[0-9]+}}) {
// CHECK-NEXT: ^bb0(%{{.*}}: {{.*}}, %[[SLICE:.*]]: {{.*}}):
// CHECK-NEXT: named.mul %[[SLICE]], %[[SLICE]]
named.program "a_scan_reads_each_stack_once" {
  named.function @step {
    %x = named.input "x" {sizes = array<i64>} : !scalar
    %stack = named.input "stack" {sizes = array<i64: 4>} : !a
    %last = named.scan layers carry(%x) over(%stack, %stack) {dim = "a", size = 4, id = 0} : (!scalar, !a, !a) -> !scalar {
    ^bb0(%carried: !scalar, %first: !scalar, %second: !scalar):
      %next = named.mul %first, %second : (!scalar, !scalar) -> !scalar
      named.yield %next : !scalar
    }
    named.output loss %last : !scalar
  }
}

!q = !named.tensor<f32[a=4, d=2]>
!k = !named.tensor<f32[b=4, d=2]>

// CHECK-LABEL: "an_unused_bias_gradient_is_not_computed"
// CHECK: named.attention_gradient {{.*}} -> (!named.tensor<f32[a=4, d=2]>, !named.tensor<f32[b=4, d=2]>, !named.tensor<f32[b=4, d=2]>){{$}}
named.program "an_unused_bias_gradient_is_not_computed" {
  named.function @step {
    %q = named.input "q" {sizes = array<i64: 4, 2>} : !q
    %k = named.input "k" {sizes = array<i64: 4, 2>} : !k
    %row = named.input "row" {sizes = array<i64: 4>} : !a
    %d:4 = named.attention_gradient %q, %q, %row, %q, %k, %k bias %row
        {query_dim = "a", key_dim = "b", depth_dim = "d", value_dim = "d", scale = 1.0 : f32}
        : (!q, !q, !a, !q, !k, !k, !a) -> (!q, !k, !k, !a)
    named.output loss %d#0 : !q
  }
}
