// RUN: meshc-opt %s --rotate-scans --canonicalize | FileCheck %s

!x = !named.tensor<f32[a=32, b=8]>
!y = !named.tensor<f32[c=32, b=8]>
!m = !named.tensor<f32[a=32, c=32]>
!scales = !named.tensor<f32[layers=4, b=8]>
!scale = !named.tensor<f32[b=8]>

// CHECK-LABEL: "forward"
// CHECK: named.slice {{.*}} start = 0 {{.*}}layers=1
// CHECK: %[[OTHERS:.*]] = named.slice {{.*}} start = 1 {{.*}}layers=3
// CHECK: %[[SHIFTED:.*]] = named.concat %[[OTHERS]],
// CHECK: %[[FIRST:.*]] = named.mul
// CHECK: named.scan layers carry(%{{.*}}, %[[FIRST]]) over(%[[SHIFTED]])
// CHECK-NEXT: ^bb0(%{{.*}}: {{.*}}, %[[SCALED:.*]]: {{.*}}, %[[SCALE:.*]]: {{.*}}):
// CHECK-NEXT: named.einsum %[[SCALED]],
// CHECK: %[[NEXT:.*]] = named.add
// CHECK-NEXT: %[[HEAD:.*]] = named.mul %[[NEXT]], %[[SCALE]]
// CHECK-NEXT: named.yield %[[NEXT]], %[[HEAD]]
named.program "forward" {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 32, 8>} : !x
    %m = named.input "m" {sizes = array<i64: 32, 32>} : !m
    %scales = named.input "scales" {sizes = array<i64: 4, 8>} : !scales
    %last = named.scan layers carry(%x) over(%scales) {dim = "layers", size = 4, id = 0} : (!x, !scales) -> !x {
    ^bb0(%h: !x, %scale: !scale):
      %scaled = named.mul %h, %scale : (!x, !scale) -> !x
      %mixed = named.einsum %scaled, %m : (!x, !m) -> !y
      %renamed = named.reshape %mixed : (!y) -> !x
      %next = named.add %h, %renamed : (!x, !x) -> !x
      named.yield %next : !x
    }
    named.output loss %last : !x
  }
}

// CHECK-LABEL: "in_reverse"
// CHECK: named.slice {{.*}} start = 3 {{.*}}layers=1
// CHECK: %[[OTHERS:.*]] = named.slice {{.*}} start = 0 {{.*}}layers=3
// CHECK: named.concat %{{.*}}, %[[OTHERS]]
named.program "in_reverse" {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 32, 8>} : !x
    %m = named.input "m" {sizes = array<i64: 32, 32>} : !m
    %scales = named.input "scales" {sizes = array<i64: 4, 8>} : !scales
    %last = named.scan layers carry(%x) over(%scales) {dim = "layers", size = 4, id = 0, reverse, adjoint} : (!x, !scales) -> !x {
    ^bb0(%h: !x, %scale: !scale):
      %scaled = named.mul %h, %scale : (!x, !scale) -> !x
      %mixed = named.einsum %scaled, %m : (!x, !m) -> !y
      %renamed = named.reshape %mixed : (!y) -> !x
      %next = named.add %h, %renamed : (!x, !x) -> !x
      named.yield %next : !x
    }
    named.output loss %last : !x
  }
}
