// RUN: meshc-opt %s --split-input-file --verify-diagnostics

named.program "no_output" {
  // expected-error @below {{takes its inputs, at least one output, and an index for each row}}
  loop.kernel @no_output rows [4] columns [] attributes {inputs = 1} {
  ^bb0(%in: memref<?xf32>, %row: index):
  }
}

// -----

named.program "no_index" {
  // expected-error @below {{takes its inputs, at least one output, and an index for each row}}
  loop.kernel @no_index rows [4] columns [] attributes {inputs = 0} {
  ^bb0(%out: memref<?xf32>, %row: i32):
  }
}

// -----

named.program "no_column" {
  // expected-error @below {{needs an index to spread over the lanes}}
  loop.kernel @no_column rows [4] columns [] attributes {inputs = 0, column_lanes} {
  ^bb0(%out: memref<?xf32>, %row: index):
  }
}

// -----

named.program "no_row" {
  // expected-error @below {{needs an index to spread over the lanes}}
  loop.kernel @no_row rows [] columns [4] attributes {inputs = 0} {
  ^bb0(%out: memref<?xf32>):
  }
}

// -----

named.program "k" {
  loop.kernel @k rows [4] columns [2, 2] attributes {inputs = 0} {
  ^bb0(%out: memref<?xf32>, %row: index):
    // expected-error @below {{takes an index for each column}}
    loop.sweep [] {
    ^bb0(%column: index):
      loop.yield
    }
  }
}

// -----

named.program "k" {
  loop.kernel @k rows [4] columns [2] attributes {inputs = 0} {
  ^bb0(%out: memref<?xf32>, %row: index):
    %one = arith.constant 1.0 : f32
    // expected-error @below {{needs a reduction and a yielded value for each result}}
    %sum = loop.sweep [] : f32 {
    ^bb0(%column: index):
      loop.yield %one : f32
    }
  }
}

// -----

named.program "k" {
  loop.kernel @k rows [4] columns [2] attributes {inputs = 0} {
  ^bb0(%out: memref<?xf32>, %row: index):
    // expected-error @below {{needs a reduction and a yielded value for each result}}
    %sum = loop.sweep [0 : i32] : f32 {
    ^bb0(%column: index):
      loop.yield
    }
  }
}

// -----

named.program "k" {
  loop.kernel @k rows [4] columns [] attributes {inputs = 0} {
  ^bb0(%out: memref<?xf32>, %row: index):
    // expected-error @below {{needs a stride for each index}}
    %x = loop.load %out[%row] by [] : memref<?xf32>
  }
}

// -----

named.program "k" {
  loop.kernel @k rows [4] columns [] attributes {inputs = 0} {
  ^bb0(%out: memref<?xf32>, %row: index):
    %one = arith.constant 1.0 : f32
    // expected-error @below {{needs a stride for each index}}
    loop.store %one, %out[%row] by [4, 1] : memref<?xf32>
  }
}

// -----

named.program "k" {
  loop.kernel @k rows [4] columns [] attributes {inputs = 0} {
  ^bb0(%out: memref<?xf32>, %row: index):
    // expected-error @below {{the value is an element of the buffer}}
    "loop.store"(%row, %out, %row) <{strides = array<i64: 1>}> : (index, memref<?xf32>, index) -> ()
  }
}

// -----

named.program "p" {
  named.function @step {
    // expected-error @below {{needs a kernel with a buffer for each operand and result}}
    %x = loop.launch @absent() : () -> !named.tensor<f32[a=4]>
  }
}

// -----

named.program "p" {
  loop.kernel @k rows [4] columns [] attributes {inputs = 1} {
  ^bb0(%in: memref<?xf32>, %out: memref<?xf32>, %row: index):
  }
  named.function @step {
    // expected-error @below {{needs a kernel with a buffer for each operand and result}}
    %x:2 = loop.launch @k() : () -> (!named.tensor<f32[a=4]>, !named.tensor<f32[a=4]>)
  }
}
