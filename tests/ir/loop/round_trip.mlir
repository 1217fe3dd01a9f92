// RUN: meshc-opt %s --verify-roundtrip | FileCheck %s

// CHECK: loop.kernel @row_sums rows [4] columns [8] attributes {column_lanes, inputs = 1 : i64}
// CHECK-NEXT: ^bb0(%[[IN:.*]]: memref<?xf32>, %[[OUT:.*]]: memref<?xf32>, %[[ROW:.*]]: index):
named.program "row_sums" {
  loop.kernel @row_sums rows [4] columns [8] attributes {inputs = 1, column_lanes} {
  ^bb0(%in: memref<?xf32>, %out: memref<?xf32>, %row: index):
    %wanted = arith.constant true
    %key = arith.constant 7 : i64
    // CHECK: loop.random %{{.*}}, %{{.*}} {id = 2 : i64} : i64
    %drawn = loop.random %key, %key {id = 2} : i64
    // CHECK: %[[SUM:.*]] = loop.sweep [{{.*}}] : f32
    %sum = loop.sweep [0 : i32] : f32 {
    // CHECK-NEXT: ^bb0(%[[COLUMN:.*]]: index):
    ^bb0(%column: index):
      // CHECK-NEXT: %[[X:.*]] = loop.load %[[IN]][%[[ROW]], %[[COLUMN]]] by [8, 1] if %true {offset = 3 : i64}
      %x = loop.load %in[%row, %column] by [8, 1] if %wanted {offset = 3} : memref<?xf32>
      // CHECK-NEXT: loop.yield %[[X]] : f32
      loop.yield %x : f32
    }
    // CHECK: loop.store %[[SUM]], %[[OUT]][%[[ROW]]] by [1]
    loop.store %sum, %out[%row] by [1] : memref<?xf32>
  }
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 4, 8>} : !named.tensor<f32[a=4, b=8]>
    // CHECK: %[[Y:.*]] = loop.launch @row_sums(%{{.*}})
    %y = loop.launch @row_sums(%x) : (!named.tensor<f32[a=4, b=8]>) -> !named.tensor<f32[a=4]>
    // CHECK: loop.copy %[[Y]] : !named.tensor<f32[a=4]>
    %z = loop.copy %y : !named.tensor<f32[a=4]>
  }
}
