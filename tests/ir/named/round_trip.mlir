// RUN: meshc-opt %s --verify-roundtrip | FileCheck %s

!scalar = !named.tensor<f32[]>
!a = !named.tensor<f32[a=4]>
!ab = !named.tensor<f32[a=4, b=8]>
!ids = !named.tensor<i32[a=4]>
!flags = !named.tensor<i1[a=4]>
!key = !named.tensor<i64[]>

// CHECK: named.declare "a" = "4" {dimension, origin = "--set"}
// CHECK: named.default_rule "a" = "0" {by_position}
// CHECK: named.setting "act" = "tanh" {others = ["linear"]}
// CHECK{LITERAL}: named.config "a.b|c" = "8" {implied = "768", must_match, paths = [["a", "b"], ["c"]]}
named.declare "a" = "4" {dimension, origin = "--set"}
named.default_rule "a" = "0" {by_position}
named.setting "act" = "tanh" {others = ["linear"]}
named.config "a.b|c" = "8" {implied = "768", must_match, paths = [["a", "b"], ["c"]]}

// CHECK-LABEL: named.program "step" attributes {follows = {b = "a"}, layout = "a:x", mesh = "x:2", padded = ["a"]}
named.program "step" attributes {mesh = "x:2", layout = "a:x", follows = {b = "a"}, padded = ["a"]} {
  // CHECK: named.input "odd" {{.*}} : !named.tensor<f32["a\22b"=2, "0"=3]>
  %odd = named.input "odd" {sizes = array<i64: 2, 3>} : !named.tensor<f32["a\22b"=2, "0"=3]>
  // CHECK: %[[W:.*]] = named.variable "w"
  %w = named.variable "w" {sizes = array<i64>} : !scalar
  // CHECK: %[[RATE:.*]] = named.scalar "learning_rate" : !named.tensor<f32[]>
  %rate = named.scalar "learning_rate" : !scalar
  // CHECK: %[[G:.*]] = named.gradients %[[RATE]], %[[W]]
  %g = named.gradients %rate, %w : (!scalar, !scalar) -> !scalar
  // CHECK: named.assign %[[W]] = %[[G]]
  named.assign %w = %g : !scalar
  // CHECK: named.output gradient %[[G]] {variable = "w"}
  named.output gradient %g {variable = "w"} : !scalar
}

// CHECK-LABEL: named.program "arithmetic"
named.program "arithmetic" {
  // CHECK: %[[ONE:.*]] = named.constant 1.5{{0*}}e+00
  %one = named.constant 1.5 : !scalar
  // CHECK: %[[I:.*]] = named.iota : !named.tensor<i32[a=4]>
  %i = named.iota : !ids
  // CHECK: %[[X:.*]] = named.cast %[[I]]
  %x = named.cast %i : (!ids) -> !a
  // CHECK: %[[E:.*]] = named.exp %[[X]] : !named.tensor<f32[a=4]>
  %e = named.exp %x : !a
  // CHECK: %[[LESS:.*]] = named.compare lt %[[E]], %[[ONE]]
  %less = named.compare lt %e, %one : (!a, !scalar) -> !flags
  // CHECK: named.select %[[LESS]], %[[X]], %[[ONE]]
  %chosen = named.select %less, %x, %one : (!flags, !a, !scalar) -> !a
  %key = named.scalar "random_key" : !key
  // CHECK: named.random %{{.*}}, %[[I]] {id = 3 : i64}
  %drawn = named.random %key, %i {id = 3} : (!key, !ids) -> !a
  // CHECK: %[[WIDE:.*]] = named.broadcast %[[X]]
  %wide = named.broadcast %x : (!a) -> !ab
  // CHECK: named.reduce max %[[WIDE]]
  %peak = named.reduce max %wide : (!ab) -> !a
  // CHECK: named.einsum %[[WIDE]], %[[WIDE]]
  %dot = named.einsum %wide, %wide : (!ab, !ab) -> !a
  // CHECK: %[[PICKED:.*]] = named.gather %[[WIDE]], %[[I]] {dim = "b"}
  %picked = named.gather %wide, %i {dim = "b"} : (!ab, !ids) -> !a
  // CHECK: named.scatter %[[PICKED]], %[[I]], %[[WIDE]] {dim = "b"}
  %spread = named.scatter %picked, %i, %wide {dim = "b"} : (!a, !ids, !ab) -> !ab
}

// CHECK-LABEL: named.program "shapes"
named.program "shapes" {
  %x = named.input "x" {sizes = array<i64: 4>} : !a
  // CHECK: named.reshape {{.*}} -> !named.tensor<f32[p=2, q=2]>
  %square = named.reshape %x : (!a) -> !named.tensor<f32[p=2, q=2]>
  // CHECK: %[[HALF:.*]] = named.slice %{{.*}} {dim = "a", start = 1 : i64}
  %half = named.slice %x {dim = "a", start = 1} : (!a) -> !named.tensor<f32[a=2]>
  // CHECK: named.pad %[[HALF]] {dim = "a", start = 2 : i64}
  %padded = named.pad %half {dim = "a", start = 2} : (!named.tensor<f32[a=2]>) -> !a
  // CHECK: named.concat %[[HALF]], %[[HALF]] {dim = "a"}
  %twice = named.concat %half, %half {dim = "a"} : (!named.tensor<f32[a=2]>, !named.tensor<f32[a=2]>) -> !a
  // CHECK: named.shift %{{.*}} {dim = "a", offset = -1 : i64, wrap}
  %rolled = named.shift %x {dim = "a", offset = -1, wrap} : (!a) -> !a
}

// CHECK-LABEL: named.program "scan"
named.program "scan" {
  // CHECK: %[[X:.*]] = named.input
  // CHECK: %[[STACK:.*]] = named.input
  %x = named.input "x" {sizes = array<i64>} : !scalar
  %stack = named.input "stack" {sizes = array<i64: 4>} : !a
  // CHECK: named.scan carry(%[[X]]) over(%[[STACK]]) {dim = "a", id = 0 : i64, reverse, size = 4 : i64}
  // CHECK-NEXT: ^bb0(%[[CARRIED:.*]]: {{.*}}, %[[SLICE:.*]]: {{.*}}):
  // CHECK-NEXT: named.yield %[[SLICE]], %[[CARRIED]]
  %last, %all = named.scan carry(%x) over(%stack) {dim = "a", size = 4, id = 0, reverse} : (!scalar, !a) -> (!scalar, !a) {
  ^bb0(%carried: !scalar, %slice: !scalar):
    named.yield %slice, %carried : !scalar, !scalar
  }
}

!q = !named.tensor<f32[a=4, d=2]>
!k = !named.tensor<f32[b=8, d=2]>

// CHECK-LABEL: named.program "attention"
named.program "attention" {
  %q = named.input "q" {sizes = array<i64: 4, 2>} : !q
  %k = named.input "k" {sizes = array<i64: 8, 2>} : !k
  %mask = named.input "mask" {sizes = array<i64: 4>} : !flags
  %bias = named.input "bias" {sizes = array<i64: 4, 8>} : !ab
  %key = named.scalar "random_key" : !key
  %start = named.constant 0.0 : !named.tensor<i32[]>
  // CHECK: named.attention {{.*}} mask %{{.*}} bias %{{.*}} random %{{.*}}, %{{.*}} key_start %{{.*}} {causal,
  %out, %lse = named.attention %q, %k, %k mask %mask bias %bias random %key, %key key_start %start
      {query_dim = "a", key_dim = "b", depth_dim = "d", value_dim = "d", scale = 0.5 : f32, causal, dropout = 0.25 : f32}
      : (!q, !k, !k, !flags, !ab, !key, !key, !named.tensor<i32[]>) -> (!q, !a)
  // CHECK: named.attention_gradient {{.*}} bias %{{.*}} query_start %
  %d:4 = named.attention_gradient %out, %lse, %lse, %q, %k, %k bias %bias query_start %start
      {query_dim = "a", key_dim = "b", depth_dim = "d", value_dim = "d", scale = 0.5 : f32}
      : (!q, !a, !a, !q, !k, !k, !ab, !named.tensor<i32[]>) -> (!q, !k, !k, !ab)
}
