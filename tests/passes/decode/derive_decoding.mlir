// RUN: meshc-opt %s --split-input-file --derive-decoding --verify-diagnostics | FileCheck %s

!ids = !named.tensor<i32[batch=2, length=8]>
!x = !named.tensor<f32[batch=2, length=8, d=4]>
!k = !named.tensor<f32[batch=2, keys=8, d=4]>

// A rule for the length splits the keys.
// CHECK-LABEL: "causal"
// CHECK-SAME: follows = {keys = "length"}
// CHECK: variable cache @keys {{.*}}[batch=2, "cached beam"=1, keys=8, "key depth"=4]
// CHECK: variable cache @values
// CHECK-NOT: @generate
// CHECK: function @decode
// CHECK-NOT: length=8
// CHECK: %[[K:.*]] = named.cache_write
// CHECK: %[[V:.*]] = named.cache_write
// CHECK: named.cached_attention {{.*}}%[[K]], %[[V]]
// CHECK: named.output prediction
// CHECK: function @sample
// Nothing reads what a prompt's last attention gives.
// CHECK: function @prefill
// CHECK-NOT: cached_attention
// CHECK: named.cache_write
// CHECK-NOT: cached_attention
named.program "causal" {
  named.function @generate {
    %ids = named.input "ids" {example_rank = 1, sizes = array<i64: 2, 8>} : !ids
    %d = named.iota : !named.tensor<i32[d=4]>
    %sum = named.add %ids, %d : (!ids, !named.tensor<i32[d=4]>) -> !named.tensor<i32[batch=2, length=8, d=4]>
    %x = named.cast %sum : (!named.tensor<i32[batch=2, length=8, d=4]>) -> !x
    %k = named.reshape %x : (!x) -> !k
    %out, %lse = named.attention %x, %k, %k
        {causal, query_dim = "length", key_dim = "keys", depth_dim = "d", value_dim = "d", scale = 0.5 : f32}
        : (!x, !k, !k) -> (!x, !named.tensor<f32[batch=2, length=8]>)
    named.generate %ids, %out {operandSegmentSizes = array<i32: 1, 1, 0, 0>, vocab = "d"} : (!ids, !x) -> ()
  }
}

// -----

!ids = !named.tensor<i32[batch=2, length=8]>
!floats = !named.tensor<f32[batch=2, length=8]>
!x = !named.tensor<f32[batch=2, length=8, d=4]>

named.program "ahead" {
  named.function @generate {
    %ids = named.input "ids" {example_rank = 1, sizes = array<i64: 2, 8>} : !ids
    %floats = named.cast %ids : (!ids) -> !floats
    // expected-error @below {{this shift may look ahead along length}}
    %next = named.shift %floats {dim = "length", offset = -1} : (!floats) -> !floats
    %x = named.broadcast %next : (!floats) -> !x
    named.generate %ids, %x {operandSegmentSizes = array<i32: 1, 1, 0, 0>, vocab = "d"} : (!ids, !x) -> ()
  }
}
