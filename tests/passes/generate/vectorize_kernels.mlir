// RUN: meshc-opt %s --vectorize-kernels=register-lanes=4 \
// RUN:   | FileCheck %s --implicit-check-not=loop. --implicit-check-not=named.function

// CHECK-LABEL: func.func @whole_vectors(
// CHECK-SAME: %[[BEGIN:[a-z0-9]+]]: index, %[[END:[a-z0-9]+]]: index)
// CHECK: scf.for %{{.*}} = %[[BEGIN]] to %[[END]]
// CHECK-NOT: masked
// CHECK: vector.load {{.*}} vector<8xf32>
// CHECK: math.exp %{{.*}} : vector<8xf32>
// CHECK: vector.store
// CHECK-NOT: masked
named.program "whole_vectors" {
  loop.kernel @whole_vectors rows [64] columns [] attributes {inputs = 1} {
  ^bb0(%in: memref<?xf32>, %out: memref<?xf32>, %i: index):
    %x = loop.load %in[%i] by [1] : memref<?xf32>
    %y = math.exp %x : f32
    loop.store %y, %out[%i] by [1] : memref<?xf32>
  }
}

// CHECK-LABEL: func.func @tail(
// CHECK: vector.store
// CHECK: vector.maskedload
// CHECK: vector.maskedstore
named.program "tail" {
  loop.kernel @tail rows [67] columns [] attributes {inputs = 1} {
  ^bb0(%in: memref<?xf32>, %out: memref<?xf32>, %i: index):
    %x = loop.load %in[%i] by [1] : memref<?xf32>
    loop.store %x, %out[%i] by [1] : memref<?xf32>
  }
}

// A value that all lanes share stays a scalar, and a strided one is gathered.
// CHECK-LABEL: func.func @strides(
// CHECK: memref.load
// CHECK: math.exp %{{.*}} : f32
// CHECK: vector.gather
// CHECK: arith.mulf {{.*}} : vector<8xf32>
named.program "strides" {
  loop.kernel @strides rows [4, 8] columns [] attributes {inputs = 1} {
  ^bb0(%in: memref<?xf32>, %out: memref<?xf32>, %i: index, %j: index):
    %shared = loop.load %in[%i] by [1] : memref<?xf32>
    %scale = math.exp %shared : f32
    %x = loop.load %in[%i, %j] by [1, 4] : memref<?xf32>
    %y = arith.mulf %x, %scale : f32
    loop.store %y, %out[%i, %j] by [8, 1] : memref<?xf32>
  }
}

// Each lane keeps its own total, a double, and the lanes are combined once, after the row.
// CHECK-LABEL: func.func @row_sums(
// CHECK: %[[TOTALS:.*]] = scf.for {{.*}} -> (vector<8xf64>)
// CHECK: %[[TOTAL:.*]] = vector.reduction <add>, %[[TOTALS]]
// CHECK: %[[SUM:.*]] = arith.truncf %[[TOTAL]]
// CHECK: memref.store %[[SUM]]
named.program "row_sums" {
  loop.kernel @row_sums rows [4] columns [64] attributes {inputs = 1, column_lanes} {
  ^bb0(%in: memref<?xf32>, %out: memref<?xf32>, %i: index):
    %sum = loop.sweep [0 : i32] : f32 {
    ^bb0(%j: index):
      %x = loop.load %in[%i, %j] by [64, 1] : memref<?xf32>
      loop.yield %x : f32
    }
    loop.store %sum, %out[%i] by [1] : memref<?xf32>
  }
}

named.program "dropped" {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 64>} : !named.tensor<f32[a=64]>
  }
}
