// RUN: meshc-opt %s --pack-attention-gradients --canonicalize | FileCheck %s

!qkv = !named.tensor<f32[i=4, d=24]>
!q = !named.tensor<f32[i=4, d=8]>
!k = !named.tensor<f32[j=4, d=8]>
!rows = !named.tensor<f32[i=4]>

// CHECK-LABEL: "as_the_operands_lie"
// CHECK: %[[ALL:.*]] = named.packed_attention_gradient
// CHECK-NEXT: named.output gradient %[[ALL]]
named.program "as_the_operands_lie" {
  named.function @step {
    %qkv = named.input "qkv" {sizes = array<i64: 4, 24>} : !qkv
    %rows = named.input "rows" {sizes = array<i64: 4>} : !rows
    %q = named.slice %qkv {dim = "d", start = 0} : (!qkv) -> !q
    %1 = named.slice %qkv {dim = "d", start = 8} : (!qkv) -> !q
    %2 = named.slice %qkv {dim = "d", start = 16} : (!qkv) -> !q
    %k = named.reshape %1 : (!q) -> !k
    %v = named.reshape %2 : (!q) -> !k
    %g:3 = named.attention_gradient %q, %q, %rows, %q, %k, %v
        {query_dim = "i", key_dim = "j", depth_dim = "d", value_dim = "d", scale = 1.0 : f32}
        : (!q, !q, !rows, !q, !k, !k) -> (!q, !k, !k)
    %dk = named.reshape %g#1 : (!k) -> !q
    %dv = named.reshape %g#2 : (!k) -> !q
    %all = named.concat %g#0, %dk, %dv {dim = "d"} : (!q, !q, !q) -> !qkv
    named.output gradient %all : !qkv
  }
}

// CHECK-LABEL: "not_in_another_order"
// CHECK: named.attention_gradient
// CHECK: named.concat
named.program "not_in_another_order" {
  named.function @step {
    %qkv = named.input "qkv" {sizes = array<i64: 4, 24>} : !qkv
    %rows = named.input "rows" {sizes = array<i64: 4>} : !rows
    %q = named.slice %qkv {dim = "d", start = 0} : (!qkv) -> !q
    %1 = named.slice %qkv {dim = "d", start = 8} : (!qkv) -> !q
    %2 = named.slice %qkv {dim = "d", start = 16} : (!qkv) -> !q
    %k = named.reshape %1 : (!q) -> !k
    %v = named.reshape %2 : (!q) -> !k
    %g:3 = named.attention_gradient %q, %q, %rows, %q, %k, %v
        {query_dim = "i", key_dim = "j", depth_dim = "d", value_dim = "d", scale = 1.0 : f32}
        : (!q, !q, !rows, !q, !k, !k) -> (!q, !k, !k)
    %dk = named.reshape %g#1 : (!k) -> !q
    %dv = named.reshape %g#2 : (!k) -> !q
    %all = named.concat %g#0, %dv, %dk {dim = "d"} : (!q, !q, !q) -> !qkv
    named.output gradient %all : !qkv
  }
}
