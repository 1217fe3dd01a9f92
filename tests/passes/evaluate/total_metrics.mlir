// RUN: meshc-opt %s --total-metrics | FileCheck %s

!rows = !named.tensor<f32[batch=4]>
!scalar = !named.tensor<f32[]>
// The metric takes the root of the total, and the rows still read their own batch's.
// CHECK: %[[SUM:.*]] = named.reduce sum
// CHECK: named.output statistic %[[SUM]] {name = "total.0"}
// CHECK: %[[EARLIER:.*]] = named.input "total.0" {{.*}}total =
// CHECK: %[[TOTAL:.*]] = named.add %[[EARLIER]], %[[SUM]]
// CHECK-DAG: %[[WHOLE:.*]] = named.sqrt %[[TOTAL]]
// CHECK-DAG: %[[OWN:.*]] = named.sqrt %[[SUM]]
// CHECK: named.div %{{.*}}, %[[OWN]]
// CHECK: named.output metric %[[WHOLE]]
named.program "root" {
  named.function @evaluate attributes {short_batches} {
    %x = named.input "x" {sizes = array<i64: 4>, example_rank = 1} : !rows
    %sum = named.reduce sum %x : (!rows) -> !scalar
    %statistic = named.statistic sum %sum : !scalar
    %root = named.sqrt %statistic : !scalar
    %scaled = named.div %x, %root : (!rows, !scalar) -> !rows
    named.output metric %root {name = "loss"} : !scalar
    named.output prediction %scaled {name = "scaled"} : !rows
  }
}
