// RUN: meshc-opt %s --expand-reductions | FileCheck %s

!matrix = !named.tensor<f32[batch=4, d=2]>
!rows = !named.tensor<f32[batch=4]>
!scalar = !named.tensor<f32[]>
// CHECK: named.reduce max
// CHECK: %[[PEAK:.*]] = named.stop_gradient
// CHECK: %[[LOG:.*]] = named.log
// CHECK: %[[ROWS:.*]] = named.add %[[PEAK]], %[[LOG]]
// CHECK-DAG: %[[SUM:.*]] = named.reduce sum %[[ROWS]]
// CHECK-DAG: %[[SHARE:.*]] = named.constant 2.5{{0*}}e-01
// CHECK: named.mul %[[SUM]], %[[SHARE]]
named.program "both" {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 4, 2>} : !matrix
    %rows = named.logsumexp %x : (!matrix) -> !rows
    %mean = named.mean %rows : (!rows) -> !scalar
    named.output loss %mean : !scalar
  }
}
