// RUN: meshc-opt %s --merge-loops | FileCheck %s

// CHECK-LABEL: @dense rows [24] columns []
// CHECK: loop.load {{.*}} by [1]
// CHECK: loop.store {{.*}} by [1]
named.program "dense" {
  loop.kernel @dense rows [2, 3, 4] columns [] attributes {inputs = 1} {
  ^bb0(%in: memref<?xf32>, %out: memref<?xf32>, %i: index, %j: index, %k: index):
    %x = loop.load %in[%i, %j, %k] by [12, 4, 1] : memref<?xf32>
    loop.store %x, %out[%i, %j, %k] by [12, 4, 1] : memref<?xf32>
  }
}

// CHECK-LABEL: @broadcast rows [6, 4] columns []
// CHECK: loop.store {{.*}} by [4, 1]
named.program "broadcast" {
  loop.kernel @broadcast rows [2, 3, 4] columns [] attributes {inputs = 1} {
  ^bb0(%in: memref<?xf32>, %out: memref<?xf32>, %i: index, %j: index, %k: index):
    %x = loop.load %in[%k] by [1] : memref<?xf32>
    loop.store %x, %out[%i, %j, %k] by [12, 4, 1] : memref<?xf32>
  }
}

// CHECK-LABEL: @index_as_a_value rows [3, 4] columns []
named.program "index_as_a_value" {
  loop.kernel @index_as_a_value rows [3, 4] columns [] attributes {inputs = 0} {
  ^bb0(%out: memref<?xi32>, %i: index, %j: index):
    %position = arith.index_cast %j : index to i32
    loop.store %position, %out[%i, %j] by [4, 1] : memref<?xi32>
  }
}

// CHECK-LABEL: @columns rows [2] columns [12]
// CHECK: loop.load {{.*}} by [12, 1]
named.program "columns" {
  loop.kernel @columns rows [2] columns [3, 4] attributes {inputs = 1, column_lanes} {
  ^bb0(%in: memref<?xf32>, %out: memref<?xf32>, %i: index):
    %sum = loop.sweep [0 : i32] : f32 {
    ^bb0(%j: index, %k: index):
      %x = loop.load %in[%i, %j, %k] by [12, 4, 1] : memref<?xf32>
      loop.yield %x : f32
    }
    loop.store %sum, %out[%i] by [1] : memref<?xf32>
  }
}
