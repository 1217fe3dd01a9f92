// RUN: meshc-opt %s --share-kernels | FileCheck %s --implicit-check-not=@same

named.program "p" {
  // CHECK: loop.kernel @first
  loop.kernel @first rows [4] columns [] attributes {inputs = 0} {
  ^bb0(%out: memref<?xf32>, %i: index):
    %x = arith.constant 1.0 : f32
    loop.store %x, %out[%i] by [1] : memref<?xf32>
  }
  loop.kernel @same rows [4] columns [] attributes {inputs = 0} {
  ^bb0(%out: memref<?xf32>, %i: index):
    %x = arith.constant 1.0 : f32
    loop.store %x, %out[%i] by [1] : memref<?xf32>
  }
  // The constant is the next float after 1.
  // CHECK: loop.kernel @other
  loop.kernel @other rows [4] columns [] attributes {inputs = 0} {
  ^bb0(%out: memref<?xf32>, %i: index):
    %x = arith.constant 0x3F800001 : f32
    loop.store %x, %out[%i] by [1] : memref<?xf32>
  }
  // CHECK: loop.launch @first
  named.function @step {
    %0 = loop.launch @first() : () -> !named.tensor<f32[a=4]>
  }
  // CHECK: loop.launch @first
  // CHECK: loop.launch @other
  named.function @evaluate {
    %1 = loop.launch @same() : () -> !named.tensor<f32[b=4]>
    %2 = loop.launch @other() : () -> !named.tensor<f32[a=4]>
  }
}
