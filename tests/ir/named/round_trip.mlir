// RUN: meshc-opt %s --verify-roundtrip | FileCheck %s

!scalar = !named.tensor<f32[]>
!a = !named.tensor<f32[a=4]>
!ab = !named.tensor<f32[a=4, b=8]>
!ids = !named.tensor<i32[a=4]>
!flags = !named.tensor<i1[a=4]>
!key = !named.tensor<i64[]>

// CHECK: named.declare "a" = "4" {dimension, origin = "--set"}
// CHECK: named.default_rule "a" = ["node", "gpu"]
// CHECK: named.setting "act" = "tanh" {others = ["linear"]}
// CHECK{LITERAL}: named.config "a.b|c" = "8" {implied = "768", must_match, paths = [["a", "b"], ["c"]]}
named.declare "a" = "4" {dimension, origin = "--set"}
named.default_rule "a" = ["node", "gpu"]
named.setting "act" = "tanh" {others = ["linear"]}
named.config "a.b|c" = "8" {implied = "768", must_match, paths = [["a", "b"], ["c"]]}

// CHECK-LABEL: named.program "functions" attributes {follows = {b = "a"},
// CHECK-SAME: layout = #named.layout<a:x+y, "a@x":x>, mesh = #named.mesh<x=2, y=3>, padded = ["a"],
// CHECK-SAME: target = #named.target<product_epilogues = true, long_row = 64>
named.program "functions" attributes {mesh = #named.mesh<x=2, y=3>, layout = #named.layout<a:x+y, "a@x":x>,
    follows = {b = "a"}, padded = ["a"], target = #named.target<product_epilogues = true, long_row = 64>} {
  // CHECK: named.variable trained @w
  named.variable trained @w {sizes = array<i64>} : !scalar
  // CHECK: named.variable optimizer_state @"m/w" of @w
  named.variable optimizer_state @"m/w" of @w {sizes = array<i64>} : !scalar
  // CHECK: named.function @step attributes {microbatches = 2 : i64}
  named.function @step attributes {microbatches = 2} {
    // CHECK: named.input "odd" {{.*}} : !named.tensor<f32["a\22b"=2, "0"=3]>
    %odd = named.input "odd" {sizes = array<i64: 2, 3>} : !named.tensor<f32["a\22b"=2, "0"=3]>
    // CHECK: %[[W:.*]] = named.read @w
    %w = named.read @w : !scalar
    // CHECK: %[[SCALE:.*]] = named.scalar "loss_scale" : !named.tensor<f32[]>
    %scale = named.scalar "loss_scale" : !scalar
    // CHECK: %[[G:.*]] = named.gradients %[[W]] times %[[SCALE]] by(%[[W]])
    %g = named.gradients %w times %scale by(%w) : (!scalar, !scalar, !scalar) -> !scalar
    // CHECK: named.update [@w] by(%[[G]] : {{.*}}) loss_scale %[[SCALE]]
    named.update [@w] by(%g : !scalar) loss_scale %scale : !scalar {
    // CHECK-NEXT: ^bb0(%[[UNSCALED:.*]]: !named.tensor<f32[]>):
    ^bb0(%unscaled: !scalar):
      // CHECK: named.assign %[[W]] = %[[UNSCALED]]
      named.assign %w = %unscaled : !scalar
      // CHECK: named.output gradient %[[UNSCALED]] {name = "w"}
      named.output gradient %unscaled {name = "w"} : !scalar
    }
  }
  // CHECK: named.function @predict attributes {short_batches}
  named.function @predict attributes {short_batches} {
    %w = named.read @w : !scalar
  }
}

// CHECK-LABEL: named.program "arithmetic"
named.program "arithmetic" {
  named.function @step {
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
}

// CHECK-LABEL: named.program "shapes"
named.program "shapes" {
  named.function @step {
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
}

// CHECK-LABEL: named.program "scan"
named.program "scan" {
  named.function @step {
    // CHECK: %[[X:.*]] = named.input
    // CHECK: %[[STACK:.*]] = named.input
    %x = named.input "x" {sizes = array<i64>} : !scalar
    %stack = named.input "stack" {sizes = array<i64: 4>} : !a
    // CHECK: named.scan layers carry(%[[X]]) over(%[[STACK]]) {adjoint, dim = "a", id = 0 : i64, reverse, size = 4 : i64}
    // CHECK-NEXT: ^bb0(%[[CARRIED:.*]]: {{.*}}, %[[SLICE:.*]]: {{.*}}):
    // CHECK-NEXT: named.yield %[[SLICE]], %[[CARRIED]]
    %last, %all = named.scan layers carry(%x) over(%stack) {dim = "a", size = 4, id = 0, reverse, adjoint} : (!scalar, !a) -> (!scalar, !a) {
    ^bb0(%carried: !scalar, %slice: !scalar):
      named.yield %slice, %carried : !scalar, !scalar
    }
  }
}

!q = !named.tensor<f32[a=4, d=2]>
!k = !named.tensor<f32[b=8, d=2]>

// CHECK-LABEL: named.program "attention"
named.program "attention" {
  named.function @step {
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
    %d:4 = named.attention_gradient %out, %out, %lse, %q, %k, %k bias %bias query_start %start
        {query_dim = "a", key_dim = "b", depth_dim = "d", value_dim = "d", scale = 0.5 : f32}
        : (!q, !q, !a, !q, !k, !k, !ab, !named.tensor<i32[]>) -> (!q, !k, !k, !ab)
  }
}
