// RUN: meshc-opt %s --split-input-file --verify-diagnostics --pad-dimensions | FileCheck %s

!scalar = !named.tensor<f32[]>
!v = !named.tensor<f32[vocab=7]>

// The type grows, and the stored size stays. A reduction sees its identity in the new entry.
// CHECK-LABEL: "reductions"
// CHECK: named.variable trained @w {sizes = array<i64: 7>} : !named.tensor<f32[vocab=8]>
// CHECK: %[[W:.*]] = named.read @w : !named.tensor<f32[vocab=8]>
// CHECK: %[[E:.*]] = named.exp %[[W]]
// CHECK-DAG: %[[I:.*]] = named.iota
// CHECK-DAG: %[[SIZE:.*]] = named.constant 7.0
// CHECK: %[[TRUE:.*]] = named.compare lt %[[I]], %[[SIZE]]
// CHECK: %[[ZERO:.*]] = named.constant 0.0
// CHECK: %[[CLEAN:.*]] = named.select %[[TRUE]], %[[E]], %[[ZERO]]
// CHECK: named.reduce sum %[[CLEAN]]
// CHECK: %[[LOWEST:.*]] = named.constant 0xFFF0000000000000
// CHECK: %[[HIDDEN:.*]] = named.select %{{.*}}, %[[W]], %[[LOWEST]]
// CHECK: named.reduce max %[[HIDDEN]]
named.program "reductions" attributes {mesh = #named.mesh<x=4>, layout = #named.layout<vocab:x>, padded = ["vocab"]} {
  named.variable trained @w {sizes = array<i64: 7>} : !v
  named.function @step {
    %w = named.read @w : !v
    %e = named.exp %w : !v
    %sum = named.reduce sum %e : (!v) -> !scalar
    %max = named.reduce max %w : (!v) -> !scalar
  }
}

// An update leaves a variable's padding zero, so a sum may read it as it is.
// CHECK-LABEL: "variables"
// CHECK: named.function
// CHECK-NEXT: %[[W:.*]] = named.read
// CHECK-NEXT: named.reduce sum %[[W]]
// CHECK: %[[CLEAN:.*]] = named.select
// CHECK-NEXT: named.assign %[[W]] = %[[CLEAN]]
named.program "variables" attributes {mesh = #named.mesh<x=4>, layout = #named.layout<vocab:x>, padded = ["vocab"]} {
  named.variable trained @w {sizes = array<i64: 7>} : !v
  named.function @step {
    %w = named.read @w : !v
    %sum = named.reduce sum %w : (!v) -> !scalar
    %e = named.exp %w : !v
    named.assign %w = %e : !v
  }
}

// One size must suit the layouts of both names.
// CHECK-LABEL: "renamed"
// CHECK: named.reshape {{.*}} (!named.tensor<f32[vocab=12]>) -> !named.tensor<f32[other=12]>
named.program "renamed" attributes {mesh = #named.mesh<x=2, y=3>, layout = #named.layout<vocab:x, other:y>, padded = ["vocab"]} {
  named.variable trained @w {sizes = array<i64: 7>} : !v
  named.function @step {
    %w = named.read @w : !v
    %r = named.reshape %w : (!v) -> !named.tensor<f32[other=7]>
  }
}

// CHECK-LABEL: "not_asked_for"
// CHECK: named.function
// CHECK-NEXT: !named.tensor<f32[vocab=7]>
named.program "not_asked_for" attributes {mesh = #named.mesh<x=4>, layout = #named.layout<vocab:x>} {
  named.variable trained @w {sizes = array<i64: 7>} : !v
  named.function @step {
    %w = named.read @w : !v
  }
}

// -----

!t = !named.tensor<f32[a=6]>

named.program "inexact" attributes {mesh = #named.mesh<x=4>, layout = #named.layout<a:x>, padded = ["a"]} {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 6>} : !t
    // expected-error @below {{cannot pad a exactly: a reshape merges or divides it}}
    %0 = named.reshape %x : (!t) -> !named.tensor<f32[p=2, q=3]>
    // expected-error @below {{cannot pad a exactly: a roll wraps around it}}
    %1 = named.shift %x {dim = "a", offset = 1, wrap} : (!t) -> !t
    // expected-error @below {{cannot pad a exactly: a slice works along it}}
    %2 = named.slice %x {dim = "a", start = 1} : (!t) -> !named.tensor<f32[a=1]>
  }
}

// -----

// Each device's share of a product's row is aligned, unless it is short or cannot be padded exactly.
// CHECK-LABEL: "alignment"
// CHECK: named.einsum {{.*}} -> !named.tensor<f32[io=5, vocab=50304]>
// CHECK: named.einsum {{.*}} -> !named.tensor<f32[io=5, rolled=100]>
!x = !named.tensor<f32[io=5]>
!v = !named.tensor<f32[vocab=50258]>
!r = !named.tensor<f32[rolled=100]>
named.program "alignment" attributes {mesh = #named.mesh<x=2>, layout = #named.layout<vocab:x>,
                                      target = #named.target<product_alignment = 8>} {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 5>} : !x
    %v = named.input "v" {sizes = array<i64: 50258>} : !v
    %r = named.input "r" {sizes = array<i64: 100>} : !r
    %logits = named.einsum %x, %v : (!x, !v) -> !named.tensor<f32[io=5, vocab=50258]>
    %rolled = named.shift %r {dim = "rolled", offset = 1, wrap} : (!r) -> !r
    %other = named.einsum %x, %rolled : (!x, !r) -> !named.tensor<f32[io=5, rolled=100]>
  }
}
