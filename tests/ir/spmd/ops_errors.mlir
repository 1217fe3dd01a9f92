// RUN: meshc-opt %s --split-input-file --verify-diagnostics

%x = named.constant 1.0 : !named.tensor<f32[]>
// expected-error @below {{must be inside a program}}
%y = spmd.all_reduce sum %x over [0] : (!named.tensor<f32[]>) -> !named.tensor<f32[]>

// -----

named.program "p" attributes {mesh = "x:2,y:4"} {
  %x = named.input "x" {sizes = array<i64: 4>} : !named.tensor<f32[a=4]>
  // expected-error @below {{needs distinct dimensions of the mesh}}
  %y = spmd.all_reduce sum %x over [3] : (!named.tensor<f32[a=4]>) -> !named.tensor<f32[a=4]>
}

// -----

named.program "p" attributes {mesh = "x:2,y:4"} {
  %x = named.input "x" {sizes = array<i64: 4>} : !named.tensor<f32[a=4]>
  // expected-error @below {{needs distinct dimensions of the mesh}}
  %y = spmd.all_reduce sum %x over [0, 0] : (!named.tensor<f32[a=4]>) -> !named.tensor<f32[a=4]>
}

// -----

named.program "p" attributes {mesh = "x:2,y:4"} {
  %x = named.input "x" {sizes = array<i64: 4>} : !named.tensor<f32[a=4]>
  // expected-error @below {{has the wrong result for a group of 8}}
  %y = spmd.all_reduce sum %x over [0, 1] : (!named.tensor<f32[a=4]>) -> !named.tensor<i32[a=4]>
}

// -----

named.program "p" attributes {mesh = "x:2,y:4"} {
  %x = named.input "x" {sizes = array<i64: 4>} : !named.tensor<f32[a=4]>
  // expected-error @below {{has the wrong result for a group of 4}}
  %y = spmd.all_gather %x over [1] {dim = "a"} : (!named.tensor<f32[a=4]>) -> !named.tensor<f32[a=8]>
}

// -----

named.program "p" attributes {mesh = "x:2,y:4"} {
  %x = named.input "x" {sizes = array<i64: 4>} : !named.tensor<f32[a=4]>
  // expected-error @below {{has the wrong result for a group of 2}}
  %y = spmd.all_gather %x over [0] {dim = "b"} : (!named.tensor<f32[a=4]>) -> !named.tensor<f32[a=4]>
}

// -----

named.program "p" attributes {mesh = "x:2,y:4"} {
  %x = named.input "x" {sizes = array<i64: 4>} : !named.tensor<f32[a=4]>
  // expected-error @below {{has the wrong result for a group of 4}}
  %y = spmd.own_slice %x over [1] {dim = "a"} : (!named.tensor<f32[a=4]>) -> !named.tensor<f32[a=2]>
}

// -----

named.program "p" attributes {mesh = "x:2,y:4"} {
  %x = named.input "x" {sizes = array<i64: 4>} : !named.tensor<f32[a=4]>
  // expected-error @below {{has the wrong result for a group of 2}}
  %y = spmd.reduce_scatter %x over [0] {dim = "a"} : (!named.tensor<f32[a=4]>) -> !named.tensor<f32[a=4]>
}

// -----

named.program "p" attributes {mesh = "x:2,y:4"} {
  %x = named.input "x" {sizes = array<i64: 4, 8>} : !named.tensor<f32[a=4, b=8]>
  // expected-error @below {{has the wrong result for a group of 2}}
  %y = spmd.all_to_all %x over [0] {split_dim = "a", concat_dim = "b"} : (!named.tensor<f32[a=4, b=8]>) -> !named.tensor<f32[a=8, b=4]>
}

// -----

named.program "p" attributes {mesh = "x:2,y:4"} {
  %x = named.input "x" {sizes = array<i64: 4>} : !named.tensor<f32[a=4]>
  // expected-error @below {{has the wrong result for a group of 2}}
  %y = spmd.permute %x over [0] {shift = 1} : (!named.tensor<f32[a=4]>) -> !named.tensor<f32[a=2]>
}

// -----

named.program "p" attributes {mesh = "x:2,y:4"} {
  %x = named.input "x" {sizes = array<i64: 4>} : !named.tensor<f32[a=4]>
  // expected-error @below {{transposes exactly two axes}}
  %y = spmd.permute %x over [0] {shift = 0, transpose} : (!named.tensor<f32[a=4]>) -> !named.tensor<f32[a=4]>
}
