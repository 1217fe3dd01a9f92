// RUN: meshc-opt %s --form-rings --canonicalize | FileCheck %s --implicit-check-not=named.attention --implicit-check-not=spmd.permute

!x = !named.tensor<f32[i=8, d=2]>
!rows = !named.tensor<f32[i=8]>

// Only the device's own block is causal, and the last keys are not passed on.
// CHECK-LABEL: "forward"
// CHECK-COUNT-2: spmd.permute %{{.*}} over [0] {shift = 1
// CHECK: named.attention {{.*}} {causal, {{.*}} : (!named.tensor<f32[i=8, d=2]>, !named.tensor<f32[j=8, d=2]>
// CHECK: named.scan chunks {{.*}} size = 62
// CHECK-COUNT-2: spmd.permute
// CHECK-COUNT-2: named.attention %{{[0-9]+, %[0-9]+, %[0-9]+}} {depth_dim {{.*}} : (!named.tensor<f32[i=4, d=2]>, !named.tensor<f32[j=4, d=2]>
// CHECK: named.yield
// CHECK-COUNT-2: named.attention %{{[0-9]+, %[0-9]+, %[0-9]+}} {depth_dim
named.program "forward" attributes {mesh = #named.mesh<x=64>, layout = #named.layout<i:x>} {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 512, 2>} : !x
    %out, %lse = named.attention %x, %x, %x
        {query_dim = "i", key_dim = "j", depth_dim = "d", value_dim = "d", scale = 1.0 : f32, causal, ring}
        : (!x, !x, !x) -> (!x, !rows)
    named.output prediction %out : !x
  }
}

// The other device's gradients go home while this one works on its own keys.
// CHECK-LABEL: "backward"
// CHECK: %[[OWN:.*]] = named.reshape
// CHECK: %[[K:.*]] = spmd.permute %[[OWN]]
// CHECK: %[[V:.*]] = spmd.permute
// CHECK: %{{.*}}, %[[DK:.*]], %[[DV:.*]] = named.attention_gradient {{.*}}, %[[K]], %[[V]] {
// CHECK: %[[HOME:.*]] = spmd.permute %[[DK]]
// CHECK: spmd.permute %[[DV]]
// CHECK: %{{.*}}, %[[OWN_DK:.*]], %{{.*}} = named.attention_gradient {{.*}}, %[[OWN]], %{{.*}} {
// CHECK: named.add %[[HOME]], %[[OWN_DK]]
named.program "backward" attributes {mesh = #named.mesh<x=2>, layout = #named.layout<i:x>} {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 16, 2>} : !x
    %lse = named.input "lse" {sizes = array<i64: 16>} : !rows
    %g:3 = named.attention_gradient %x, %x, %lse, %x, %x, %x
        {query_dim = "i", key_dim = "j", depth_dim = "d", value_dim = "d", scale = 1.0 : f32, ring}
        : (!x, !x, !rows, !x, !x, !x) -> (!x, !x, !x)
    named.output gradient %g#1 : !x
    named.output gradient %g#2 : !x
  }
}
