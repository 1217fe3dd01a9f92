// RUN: meshc-opt %s --inline-update | FileCheck %s --implicit-check-not=named.update

!w = !named.tensor<f32[a=4]>
!scalar = !named.tensor<f32[]>

named.program "p" {
  named.variable trained @w {sizes = array<i64: 4>} : !w

  // CHECK-LABEL: @scaled attributes {scales_loss}
  // CHECK: %[[G:.*]] = named.input
  // CHECK: %[[SCALE:.*]] = named.scalar
  // CHECK: %[[INVERSE:.*]] = named.div %{{.*}}, %[[SCALE]]
  // CHECK: %[[UNSCALED:.*]] = named.mul %[[G]], %[[INVERSE]]
  // CHECK: named.output gradient %[[UNSCALED]]
  named.function @scaled {
    %g = named.input "g" {sizes = array<i64: 4>} : !w
    %scale = named.scalar "loss_scale" : !scalar
    named.update [@w] by(%g : !w) loss_scale %scale : !scalar {
    ^bb0(%own: !w):
      named.output gradient %own : !w
    }
  }

  // CHECK-LABEL: @plain {
  // CHECK-NEXT: %[[G:.*]] = named.input
  // CHECK-NEXT: named.output gradient %[[G]]
  named.function @plain {
    %g = named.input "g" {sizes = array<i64: 4>} : !w
    named.update [@w] by(%g : !w) {
    ^bb0(%own: !w):
      named.output gradient %own : !w
    }
  }
}
