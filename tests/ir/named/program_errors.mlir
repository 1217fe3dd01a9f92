// RUN: meshc-opt %s --split-input-file --verify-diagnostics

// expected-error @below {{the size of 'x' is '0'}}
named.program "p" attributes {mesh = "x:0"} {
^bb0:
}

// -----

// expected-error @below {{expected ':' after 'batch'}}
named.program "p" attributes {layout = "batch"} {
^bb0:
}

// -----

named.program "p" {
  // expected-error @below {{needs a size for each dimension}}
  %x = named.input "x" {sizes = array<i64: 4>} : !named.tensor<f32[a=4, b=8]>
}

// -----

named.program "p" {
  // expected-error @below {{needs a size for each dimension}}
  %w = named.variable "w" {sizes = array<i64: 4, 8>} : !named.tensor<f32[a=4]>
}

// -----

// expected-error @below {{expects parent op 'named.program'}}
%x = named.input "x" {sizes = array<i64>} : !named.tensor<f32[]>

// -----

named.program "p" {
  // expected-error @below {{expects parent op 'builtin.module'}}
  named.declare "a" = "4" {origin = "the model"}
}

// -----

named.program "p" {
  %x = named.input "x" {sizes = array<i64: 4>} : !named.tensor<f32[a=4]>
  // expected-error @below {{needs a scalar loss}}
  %g = named.gradients %x, %x : (!named.tensor<f32[a=4]>, !named.tensor<f32[a=4]>) -> !named.tensor<f32[a=4]>
}

// -----

named.program "p" {
  %loss = named.input "loss" {sizes = array<i64>} : !named.tensor<f32[]>
  %x = named.input "x" {sizes = array<i64: 4>} : !named.tensor<f32[a=4]>
  // expected-error @below {{needs each gradient in the type of its value}}
  %g = named.gradients %loss, %x : (!named.tensor<f32[]>, !named.tensor<f32[a=4]>) -> !named.tensor<f32[]>
}

// -----

named.program "p" {
  %x = named.input "x" {sizes = array<i64: 4>} : !named.tensor<f32[a=4]>
  // expected-error @below {{needs a variable}}
  named.assign %x = %x : !named.tensor<f32[a=4]>
}

// -----

named.program "p" {
  %x = named.input "x" {sizes = array<i64: 4>} : !named.tensor<f32[a=4]>
  %w = named.variable "w" {sizes = array<i64>} : !named.tensor<f32[]>
  // expected-error @below {{all of {variable, value} have same type}}
  "named.assign"(%w, %x) : (!named.tensor<f32[]>, !named.tensor<f32[a=4]>) -> ()
}
