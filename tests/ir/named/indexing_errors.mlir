// RUN: meshc-opt %s --split-input-file --verify-diagnostics

named.program "p" {
  named.function @step {
    // expected-error @below {{must have one dimension}}
    %i = named.iota : !named.tensor<i32[a=4, b=8]>
  }
}

// -----

named.program "p" {
  named.function @step {
    %table = named.input "table" {sizes = array<i64: 8>} : !named.tensor<f32[b=8]>
    %ids = named.input "ids" {sizes = array<i64: 4>} : !named.tensor<i32[a=4]>
    // expected-error @below {{needs "c" in the table and not in the ids}}
    %y = named.gather %table, %ids {dim = "c"} : (!named.tensor<f32[b=8]>, !named.tensor<i32[a=4]>) -> !named.tensor<f32[a=4]>
  }
}

// -----

named.program "p" {
  named.function @step {
    %table = named.input "table" {sizes = array<i64: 4>} : !named.tensor<f32[a=4]>
    %ids = named.input "ids" {sizes = array<i64: 4>} : !named.tensor<i32[a=4]>
    // expected-error @below {{needs "a" in the table and not in the ids}}
    %y = named.gather %table, %ids {dim = "a"} : (!named.tensor<f32[a=4]>, !named.tensor<i32[a=4]>) -> !named.tensor<f32[a=4]>
  }
}

// -----

named.program "p" {
  named.function @step {
    %table = named.input "table" {sizes = array<i64: 8>} : !named.tensor<f32[b=8]>
    %ids = named.input "ids" {sizes = array<i64: 4>} : !named.tensor<i32[a=4]>
    // expected-error @below {{needs one entry for each position of the ids and the rest of the table}}
    %y = named.gather %table, %ids {dim = "b"} : (!named.tensor<f32[b=8]>, !named.tensor<i32[a=4]>) -> !named.tensor<f32[a=4, b=8]>
  }
}

// -----

named.program "p" {
  named.function @step {
    %updates = named.input "updates" {sizes = array<i64>} : !named.tensor<f32[]>
    %ids = named.input "ids" {sizes = array<i64: 4>} : !named.tensor<i32[a=4]>
    // expected-error @below {{needs one entry for each position of the ids and the rest of the table}}
    %y = named.scatter %updates, %ids {dim = "b"} : (!named.tensor<f32[]>, !named.tensor<i32[a=4]>) -> !named.tensor<f32[b=8]>
  }
}

// -----

named.program "p" {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 4>} : !named.tensor<f32[a=4]>
    %ids = named.input "ids" {sizes = array<i64: 4>} : !named.tensor<i32[a=4]>
    // expected-error @below {{needs a base of the result's type}}
    %y = named.scatter %x, %ids, %x {dim = "b"} : (!named.tensor<f32[a=4]>, !named.tensor<i32[a=4]>, !named.tensor<f32[a=4]>) -> !named.tensor<f32[b=8]>
  }
}

// -----

named.program "p" {
  named.function @step {
    %ids = named.iota : !named.tensor<i32[a=4]>
    // expected-error @below {{must give a list of no more entries than it takes}}
    %y = named.sort %ids {operandSegmentSizes = array<i32: 1, 0>} : (!named.tensor<i32[a=4]>) -> !named.tensor<i32[b=5]>
  }
}

// -----

named.program "p" {
  named.function @step {
    %table = named.input "table" {sizes = array<i64: 8, 2>} : !named.tensor<f32[b=8, c=2]>
    %ids = named.iota : !named.tensor<i32[a=4]>
    // expected-error @below {{needs a list of ids, and a row of the table for each}}
    %y = named.read_rows %table, %ids : (!named.tensor<f32[b=8, c=2]>, !named.tensor<i32[a=4]>) -> !named.tensor<f32[a=4, b=8]>
  }
}
