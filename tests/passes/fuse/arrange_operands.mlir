// A `named.broadcast` is a copy, and each one that the pass adds has a line here.
// RUN: meshc-opt %s --arrange-operands | FileCheck %s --implicit-check-not=named.broadcast

!km = !named.tensor<f32[k=8, m=4]>
!nk = !named.tensor<f32[n=6, k=8]>

// CHECK-LABEL: "a_product_takes_transposes_and_slices"
// CHECK: %[[PART:.*]] = named.slice
// CHECK: named.einsum %[[PART]]
named.program "a_product_takes_transposes_and_slices" {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 8, 4>} : !km
    %y = named.input "y" {sizes = array<i64: 6, 8>} : !nk
    %part = named.slice %x {dim = "m", start = 1} : (!km) -> !named.tensor<f32[k=8, m=2]>
    %z = named.einsum %part, %y : (!named.tensor<f32[k=8, m=2]>, !nk) -> !named.tensor<f32[m=2, n=6]>
  }
}

!interleaved = !named.tensor<f32[j=2, m=4, k=8]>
!jkn = !named.tensor<f32[j=2, k=8, n=6]>

// CHECK-LABEL: "summed_dimensions_must_lie_together"
// CHECK: %[[COPY:.*]] = named.broadcast {{.*}} -> !named.tensor<f32[m=4, j=2, k=8]>
// CHECK: named.einsum %[[COPY]]
named.program "summed_dimensions_must_lie_together" {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 2, 4, 8>} : !interleaved
    %y = named.input "y" {sizes = array<i64: 2, 8, 6>} : !jkn
    %z = named.einsum %x, %y : (!interleaved, !jkn) -> !named.tensor<f32[m=4, n=6]>
  }
}

// CHECK-LABEL: "attention_needs_a_contiguous_depth"
// CHECK: %[[Q:.*]] = named.broadcast {{.*}} -> !named.tensor<f32[m=4, k=8]>
// CHECK: named.attention %[[Q]]
named.program "attention_needs_a_contiguous_depth" {
  named.function @step {
    %q = named.input "q" {sizes = array<i64: 8, 4>} : !km
    %k = named.input "k" {sizes = array<i64: 6, 8>} : !nk
    %out, %lse = named.attention %q, %k, %k
        {query_dim = "m", key_dim = "n", depth_dim = "k", value_dim = "k", scale = 1.0 : f32}
        : (!km, !nk, !nk) -> (!named.tensor<f32[m=4, k=8]>, !named.tensor<f32[m=4]>)
  }
}

!rows = !named.tensor<f32[k=2, m=4]>
!columns = !named.tensor<f32[k=8, m=2]>

// CHECK-LABEL: "what_is_sent_is_dense"
// CHECK: %[[ROWS:.*]] = named.slice
// CHECK: spmd.all_reduce sum %[[ROWS]]
// CHECK: %[[COLUMNS:.*]] = named.slice
// CHECK: %[[COPY:.*]] = named.broadcast %[[COLUMNS]]
// CHECK: spmd.all_reduce sum %[[COPY]]
named.program "what_is_sent_is_dense" attributes {mesh = #named.mesh<x=2>} {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 8, 4>} : !km
    %rows = named.slice %x {dim = "k", start = 2} : (!km) -> !rows
    %0 = spmd.all_reduce sum %rows over [0] : (!rows) -> !rows
    %columns = named.slice %x {dim = "m", start = 2} : (!km) -> !columns
    %1 = spmd.all_reduce sum %columns over [0] : (!columns) -> !columns
  }
}

!state = !named.tensor<f32[m=2, k=8]>
!matrix = !named.tensor<f32[k=8, n=8]>

// CHECK-LABEL: "a_long_scan_sums_along_its_matrix"
// CHECK: %[[COPY:.*]] = named.broadcast {{.*}} -> !named.tensor<f32[n=8, k=8]>
// CHECK: named.scan
// CHECK: named.einsum %{{.*}}, %[[COPY]]
named.program "a_long_scan_sums_along_its_matrix" {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 2, 8>} : !state
    %w = named.input "w" {sizes = array<i64: 8, 8>} : !matrix
    %end = named.scan time carry(%x) over() {dim = "time", size = 16, id = 0} : (!state) -> !state {
    ^bb0(%h: !state):
      %z = named.einsum %h, %w : (!state, !matrix) -> !named.tensor<f32[m=2, n=8]>
      %next = named.reshape %z : (!named.tensor<f32[m=2, n=8]>) -> !state
      named.yield %next : !state
    }
  }
}
