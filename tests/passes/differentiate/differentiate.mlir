// RUN: meshc-opt %s --split-input-file --verify-diagnostics --differentiate --canonicalize \
// RUN:   | FileCheck %s --implicit-check-not=named.gradients

!scalar = !named.tensor<f32[]>
!x = !named.tensor<f32[batch=2, in=3]>
!w = !named.tensor<f32[in=3, out=4]>
!y = !named.tensor<f32[batch=2, out=4]>

// The input gets no gradient, so there is one backward product.
// CHECK-LABEL: "product"
// CHECK: %[[X:.*]] = named.input
// CHECK: %[[DW:.*]] = named.einsum %{{.*}}, %[[X]] {{.*}} -> !named.tensor<f32[in=3, out=4]>
// CHECK-NOT: named.einsum
// CHECK: named.output gradient %[[DW]]
named.program "product" {
  named.variable trained @w {sizes = array<i64: 3, 4>} : !w
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 2, 3>} : !x
    %w = named.read @w : !w
    %y = named.einsum %x, %w : (!x, !w) -> !y
    %e = named.exp %y : !y
    %loss = named.reduce sum %e : (!y) -> !scalar
    %g = named.gradients %loss by(%w) : (!scalar, !w) -> !w
    named.output gradient %g : !w
  }
}

// CHECK-LABEL: "uses_add_up"
// CHECK-DAG: %[[FIRST:.*]] = named.scalar "first"
// CHECK-DAG: %[[SECOND:.*]] = named.scalar "second"
// CHECK: %[[G:.*]] = named.add %[[SECOND]], %[[FIRST]]
// CHECK: named.output gradient %[[G]]
named.program "uses_add_up" {
  named.variable trained @w {sizes = array<i64>} : !scalar
  named.function @step {
    %w = named.read @w : !scalar
    %first = named.scalar "first" : !scalar
    %second = named.scalar "second" : !scalar
    %0 = named.mul %w, %first : (!scalar, !scalar) -> !scalar
    %1 = named.mul %w, %second : (!scalar, !scalar) -> !scalar
    %loss = named.add %0, %1 : (!scalar, !scalar) -> !scalar
    %g = named.gradients %loss by(%w) : (!scalar, !scalar) -> !scalar
    named.output gradient %g : !scalar
  }
}

// CHECK-LABEL: "stop_gradient"
// CHECK: %[[ZERO:.*]] = named.constant 0.0
// CHECK: named.output gradient %[[ZERO]]
named.program "stop_gradient" {
  named.variable trained @w {sizes = array<i64>} : !scalar
  named.function @step {
    %w = named.read @w : !scalar
    %loss = named.stop_gradient %w : !scalar
    %g = named.gradients %loss by(%w) : (!scalar, !scalar) -> !scalar
    named.output gradient %g : !scalar
  }
}

!stack = !named.tensor<f32[layers=3]>

// The forward scan stacks what it carries into each layer, and the reverse scan starts from that.
// CHECK-LABEL: "scan"
// CHECK: %[[W:.*]] = named.read
// CHECK: %[[FORWARD:.*]]:2 = named.scan {{.*}} id = 5 : i64, size
// CHECK: %[[REVERSE:.*]]:2 = named.scan layers carry(%{{.*}}) over(%[[FORWARD]]#1, %[[W]]) {adjoint, {{.*}} id = 5 : i64, reverse
// CHECK: named.mul
// CHECK: named.tanh
// CHECK: named.output gradient %[[REVERSE]]#1
named.program "scan" {
  named.variable trained @w {sizes = array<i64: 3>} : !stack
  named.function @step {
    %x = named.input "x" {sizes = array<i64>} : !scalar
    %w = named.read @w : !stack
    %loss = named.scan layers carry(%x) over(%w) {dim = "layers", size = 3, id = 5} : (!scalar, !stack) -> !scalar {
    ^bb0(%h: !scalar, %own: !scalar):
      %scaled = named.mul %h, %own : (!scalar, !scalar) -> !scalar
      %next = named.tanh %scaled : !scalar
      named.yield %next : !scalar
    }
    %g = named.gradients %loss by(%w) : (!scalar, !stack) -> !stack
    named.output gradient %g : !stack
  }
}

// -----

!scalar = !named.tensor<f32[]>

named.program "no_derivative" attributes {mesh = #named.mesh<x=2>} {
  named.variable trained @w {sizes = array<i64>} : !scalar
  named.function @step {
    %w = named.read @w : !scalar
    // expected-error @below {{has no derivative}}
    %loss = spmd.all_reduce sum %w over [0] : (!scalar) -> !scalar
    %g = named.gradients %loss by(%w) : (!scalar, !scalar) -> !scalar
  }
}

// -----

!scalar = !named.tensor<f32[]>

// The body sees the cotangent without the loss scale.
// CHECK-LABEL: "custom"
// CHECK: %[[SCALE:.*]] = named.scalar "loss_scale"
// CHECK-NOT: named.custom_gradient
// CHECK: %[[G:.*]] = named.div %[[SCALE]], %[[SCALE]]
// CHECK: %[[OWN:.*]] = named.tanh %[[G]]
// CHECK: %[[SCALED:.*]] = named.mul %[[OWN]], %[[SCALE]]
// CHECK: named.output gradient %[[SCALED]]
named.program "custom" {
  named.variable trained @w {sizes = array<i64>} : !scalar
  named.function @step {
    %w = named.read @w : !scalar
    %scale = named.scalar "loss_scale" : !scalar
    %floor = named.floor %w : !scalar
    %loss = named.custom_gradient %floor of(%w) : (!scalar, !scalar) -> !scalar {
    ^bb0(%g: !scalar):
      %own = named.tanh %g : !scalar
      named.cotangents %own : !scalar
    }
    %g = named.gradients %loss times %scale by(%w) : (!scalar, !scalar, !scalar) -> !scalar
    named.output gradient %g : !scalar
  }
}
