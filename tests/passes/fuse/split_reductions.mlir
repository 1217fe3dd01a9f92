// RUN: meshc-opt %s --split-reductions | FileCheck %s --implicit-check-not=named.reduce

!scalar = !named.tensor<f32[]>
!large = !named.tensor<f32[a=512, b=16384]>

// CHECK-LABEL: "few_results"
// CHECK: %[[ROWS:.*]] = named.reduce max {{.*}} -> !named.tensor<f32[a=512]>
// CHECK: named.reduce max %[[ROWS]] {{.*}} -> !named.tensor<f32[]>
named.program "few_results" {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 512, 16384>} : !large
    %y = named.reduce max %x : (!large) -> !scalar
  }
}

// CHECK-LABEL: "enough_results"
// CHECK: named.reduce sum {{.*}} -> !named.tensor<f32[a=512]>
named.program "enough_results" {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 512, 16384>} : !large
    %y = named.reduce sum %x : (!large) -> !named.tensor<f32[a=512]>
  }
}

// CHECK-LABEL: "small_operand"
// CHECK: named.reduce sum {{.*}} -> !named.tensor<f32[]>
named.program "small_operand" {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 8, 512>} : !named.tensor<f32[a=8, b=512]>
    %y = named.reduce sum %x : (!named.tensor<f32[a=8, b=512]>) -> !scalar
  }
}

// A prime number of rows still divides into parts.
// CHECK-LABEL: "across_memory"
// CHECK: %[[PARTS:.*]] = named.partial_reduce sum {{.*}} -> !named.tensor<f32[part=631, b=768]>
// CHECK: named.reduce sum %[[PARTS]] {{.*}} -> !named.tensor<f32[b=768]>
named.program "across_memory" attributes {target = #named.target<partial_entries = 524288>} {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 8191, 768>} : !named.tensor<f32[a=8191, b=768]>
    %y = named.reduce sum %x : (!named.tensor<f32[a=8191, b=768]>) -> !named.tensor<f32[b=768]>
  }
}
