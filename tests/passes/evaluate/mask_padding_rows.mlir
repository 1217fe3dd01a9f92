// RUN: meshc-opt %s --split-input-file --mask-padding-rows | FileCheck %s

!rows = !named.tensor<f32[batch=4]>
!scalar = !named.tensor<f32[]>
// CHECK-LABEL: named.program "mean"
// CHECK: %[[MASKED:.*]] = named.select
// CHECK: %[[SUM:.*]] = named.reduce sum %[[MASKED]]
// CHECK-DAG: %[[TOTAL:.*]] = named.statistic sum %[[SUM]]
// CHECK-DAG: named.scalar "examples"
// CHECK: %[[COUNT:.*]] = named.statistic sum
// CHECK: %[[MEAN:.*]] = named.div %[[TOTAL]], %[[COUNT]]
// CHECK: named.output metric %[[MEAN]]
named.program "mean" {
  named.function @evaluate attributes {short_batches} {
    %x = named.input "x" {sizes = array<i64: 4>, example_rank = 1} : !rows
    %mean = named.mean %x : (!rows) -> !scalar
    named.output metric %mean {name = "loss"} : !scalar
  }
}

// -----

!rows = !named.tensor<f32[batch=4]>
!scalar = !named.tensor<f32[]>
// CHECK-LABEL: named.program "roll"
// CHECK-NEXT: mixes_rows
// CHECK-NOT: named.select
// CHECK: named.statistic max
named.program "roll" {
  named.function @evaluate attributes {short_batches} {
    %x = named.input "x" {sizes = array<i64: 4>, example_rank = 1} : !rows
    %rolled = named.shift %x {dim = "batch", offset = 1, wrap} : (!rows) -> !rows
    %max = named.reduce max %rolled : (!rows) -> !scalar
    named.output metric %max {name = "loss"} : !scalar
  }
}
