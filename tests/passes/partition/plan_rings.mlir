// RUN: meshc-opt %s --plan-rings --canonicalize --cse | FileCheck %s

!q = !named.tensor<f32[i=8, d=2]>
!k = !named.tensor<f32[j=8, d=2]>
!rows = !named.tensor<f32[i=8]>
!ids = !named.tensor<i32[i=8]>

// The input and the output are reordered. The iota is computed in the new order, and the rest stays.
// CHECK-LABEL: "causal"
// CHECK: %[[X:.*]] = named.input "x"
// CHECK: %[[START:.*]] = named.select
// CHECK: %[[POSITION:.*]] = named.add %{{.*}}, %[[START]]
// CHECK: %[[WHOLE:.*]] = named.reshape %[[X]] {{.*}}["whole i"=8, d=2]
// CHECK: %[[MIRRORED:.*]] = named.gather %[[WHOLE]], %[[POSITION]]
// CHECK: %[[ANGLE:.*]] = named.cast %[[POSITION]]
// CHECK: %[[Q:.*]] = named.mul %[[MIRRORED]], %[[ANGLE]]
// CHECK: %[[OUT:.*]], %{{.*}} = named.attention %[[Q]], %[[Q]], %[[Q]] {causal, {{.*}} ring,
// CHECK: %[[ALL:.*]] = named.reshape %[[OUT]]
// CHECK: %[[IN_ORDER:.*]] = named.gather %[[ALL]]
// CHECK: named.output prediction %[[IN_ORDER]]
named.program "causal" attributes {mesh = #named.mesh<x=2>, layout = #named.layout<i:x>} {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 8, 2>} : !q
    %position = named.iota : !ids
    %angle = named.cast %position : (!ids) -> !rows
    %q = named.mul %x, %angle : (!q, !rows) -> !q
    %k = named.reshape %q : (!q) -> !k
    %out, %lse = named.attention %q, %k, %k
        {query_dim = "i", key_dim = "j", depth_dim = "d", value_dim = "d", scale = 1.0 : f32, causal}
        : (!q, !k, !k) -> (!q, !rows)
    named.output prediction %out : !q
  }
}

// CHECK-LABEL: "not_causal"
// CHECK-NOT: named.gather
// CHECK: %{{.*}}, %[[DK:.*]], %{{.*}} = named.attention_gradient {{.*}} ring,
// CHECK-NEXT: named.output gradient %[[DK]] : !named.tensor<f32[i=8, d=2]>
named.program "not_causal" attributes {mesh = #named.mesh<x=2>, layout = #named.layout<i:x>} {
  named.function @step {
    %q = named.input "q" {sizes = array<i64: 8, 2>} : !q
    %lse = named.input "lse" {sizes = array<i64: 8>} : !rows
    %k = named.reshape %q : (!q) -> !k
    %g:3 = named.attention_gradient %q, %q, %lse, %q, %k, %k
        {query_dim = "i", key_dim = "j", depth_dim = "d", value_dim = "d", scale = 1.0 : f32}
        : (!q, !q, !rows, !q, !k, !k) -> (!q, !k, !k)
    %dk = named.reshape %g#1 : (!k) -> !q
    named.output gradient %dk : !q
  }
}

// CHECK-LABEL: "keys_that_all_have"
// CHECK-NOT: ring,
named.program "keys_that_all_have" attributes {mesh = #named.mesh<x=2>, layout = #named.layout<i:x>} {
  named.function @step {
    %q = named.input "q" {sizes = array<i64: 8, 2>} : !q
    %k = named.input "k" {sizes = array<i64: 8, 2>} : !k
    %out, %lse = named.attention %q, %k, %k
        {query_dim = "i", key_dim = "j", depth_dim = "d", value_dim = "d", scale = 1.0 : f32}
        : (!q, !k, !k) -> (!q, !rows)
    named.output prediction %out : !q
  }
}
