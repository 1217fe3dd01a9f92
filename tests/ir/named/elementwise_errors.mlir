// RUN: meshc-opt %s --split-input-file --verify-diagnostics

named.program "p" {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 4>} : !named.tensor<f32[a=4]>
    %y = named.input "y" {sizes = array<i64: 8>} : !named.tensor<f32[b=8]>
    // expected-error @below {{the result has exactly the operands' dimensions}}
    %z = named.add %x, %y : (!named.tensor<f32[a=4]>, !named.tensor<f32[b=8]>) -> !named.tensor<f32[a=4]>
  }
}

// -----

named.program "p" {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 4>} : !named.tensor<f32[a=4]>
    // expected-error @below {{the result has exactly the operands' dimensions}}
    %z = named.add %x, %x : (!named.tensor<f32[a=4]>, !named.tensor<f32[a=4]>) -> !named.tensor<f32[a=4, b=8]>
  }
}

// -----

named.program "p" {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 4>} : !named.tensor<f32[a=4]>
    %y = named.input "y" {sizes = array<i64: 2>} : !named.tensor<f32[a=2]>
    // expected-error @below {{the result has exactly the operands' dimensions}}
    %z = named.mul %x, %y : (!named.tensor<f32[a=4]>, !named.tensor<f32[a=2]>) -> !named.tensor<f32[a=4]>
  }
}

// -----

named.program "p" {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 4>} : !named.tensor<f32[a=4]>
    %y = named.input "y" {sizes = array<i64: 4>} : !named.tensor<i32[a=4]>
    // expected-error @below {{have same element type}}
    %z = named.add %x, %y : (!named.tensor<f32[a=4]>, !named.tensor<i32[a=4]>) -> !named.tensor<f32[a=4]>
  }
}

// -----

named.program "p" {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 4>} : !named.tensor<i32[a=4]>
    // expected-error @below {{must be a tensor of floats}}
    %y = named.exp %x : !named.tensor<i32[a=4]>
  }
}

// -----

named.program "p" {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 4>} : !named.tensor<f32[a=4]>
    // expected-error @below {{must be a tensor of i32}}
    %y = named.floor_div %x, %x : (!named.tensor<f32[a=4]>, !named.tensor<f32[a=4]>) -> !named.tensor<f32[a=4]>
  }
}

// -----

named.program "p" {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 4>} : !named.tensor<i32[a=4]>
    // expected-error @below {{must be a tensor of booleans}}
    %y = named.and %x, %x : (!named.tensor<i32[a=4]>, !named.tensor<i32[a=4]>) -> !named.tensor<i32[a=4]>
  }
}

// -----

named.program "p" {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 4>} : !named.tensor<f32[a=4]>
    // expected-error @below {{must be a tensor of booleans}}
    %y = named.compare eq %x, %x : (!named.tensor<f32[a=4]>, !named.tensor<f32[a=4]>) -> !named.tensor<f32[a=4]>
  }
}

// -----

named.program "p" {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 4>} : !named.tensor<f32[a=4]>
    // expected-error @below {{must be a tensor of booleans}}
    %y = named.select %x, %x, %x : (!named.tensor<f32[a=4]>, !named.tensor<f32[a=4]>, !named.tensor<f32[a=4]>) -> !named.tensor<f32[a=4]>
  }
}

// -----

named.program "p" {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 4>} : !named.tensor<i32[a=4]>
    // expected-error @below {{must be a tensor of i64}}
    %y = named.random %x, %x {id = 0} : (!named.tensor<i32[a=4]>, !named.tensor<i32[a=4]>) -> !named.tensor<f32[a=4]>
  }
}

// -----

named.program "p" {
  named.function @step {
    // expected-error @below {{must be a scalar}}
    %x = named.constant 1.0 : !named.tensor<f32[a=4]>
  }
}

// -----

named.program "p" {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 4, 8>} : !named.tensor<f32[a=4, b=8]>
    // expected-error @below {{must keep every dimension of its operand}}
    %y = named.broadcast %x : (!named.tensor<f32[a=4, b=8]>) -> !named.tensor<f32[a=4]>
  }
}
