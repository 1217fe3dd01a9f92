// RUN: meshc-opt %s --split-input-file --verify-diagnostics

named.program "p" {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 4>} : !named.tensor<i1[a=4]>
    // expected-error @below {{cannot reduce booleans}}
    %y = named.reduce max %x : (!named.tensor<i1[a=4]>) -> !named.tensor<i1[]>
  }
}

// -----

named.program "p" {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 4>} : !named.tensor<f32[a=4]>
    // expected-error @below {{must keep some, but not all, of its operand's dimensions}}
    %y = named.reduce sum %x : (!named.tensor<f32[a=4]>) -> !named.tensor<f32[a=4]>
  }
}

// -----

named.program "p" {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 4>} : !named.tensor<f32[a=4]>
    // expected-error @below {{must keep some, but not all, of its operand's dimensions}}
    %y = named.reduce sum %x : (!named.tensor<f32[a=4]>) -> !named.tensor<f32[b=8]>
  }
}

// -----

named.program "p" {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 4>} : !named.tensor<i32[a=4]>
    // expected-error @below {{have same element type}}
    %y = named.reduce sum %x : (!named.tensor<i32[a=4]>) -> !named.tensor<f32[]>
  }
}

// -----

named.program "p" {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 4, 8>} : !named.tensor<f32[a=4, b=8]>
    %y = named.input "y" {sizes = array<i64: 4>} : !named.tensor<f32[a=4]>
    // expected-error @below {{needs each dimension, at one size, in two of its three tensors}}
    %z = named.einsum %x, %y : (!named.tensor<f32[a=4, b=8]>, !named.tensor<f32[a=4]>) -> !named.tensor<f32[]>
  }
}

// -----

named.program "p" {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 4>} : !named.tensor<f32[a=4]>
    // expected-error @below {{needs each dimension, at one size, in two of its three tensors}}
    %z = named.einsum %x, %x : (!named.tensor<f32[a=4]>, !named.tensor<f32[a=4]>) -> !named.tensor<f32[b=8]>
  }
}

// -----

named.program "p" {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 4>} : !named.tensor<f32[a=4]>
    %y = named.input "y" {sizes = array<i64: 2>} : !named.tensor<f32[a=2]>
    // expected-error @below {{needs each dimension, at one size, in two of its three tensors}}
    %z = named.einsum %x, %y : (!named.tensor<f32[a=4]>, !named.tensor<f32[a=2]>) -> !named.tensor<f32[]>
  }
}
