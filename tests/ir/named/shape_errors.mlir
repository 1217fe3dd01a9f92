// RUN: meshc-opt %s --split-input-file --verify-diagnostics

named.program "p" {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 4>} : !named.tensor<f32[a=4]>
    // expected-error @below {{must keep the number of elements}}
    %y = named.reshape %x : (!named.tensor<f32[a=4]>) -> !named.tensor<f32[b=8]>
  }
}

// -----

named.program "p" {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 4>} : !named.tensor<f32[a=4]>
    // expected-error @below {{reaches past the end of "a"}}
    %y = named.slice %x {dim = "a", start = 3} : (!named.tensor<f32[a=4]>) -> !named.tensor<f32[a=2]>
  }
}

// -----

named.program "p" {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 4>} : !named.tensor<f32[a=4]>
    // expected-error @below {{reaches past the end of "a"}}
    %y = named.slice %x {dim = "a", start = -1} : (!named.tensor<f32[a=4]>) -> !named.tensor<f32[a=2]>
  }
}

// -----

named.program "p" {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 4, 8>} : !named.tensor<f32[a=4, b=8]>
    // expected-error @below {{needs tensors that differ only in the size of "b"}}
    %y = named.slice %x {dim = "b", start = 0} : (!named.tensor<f32[a=4, b=8]>) -> !named.tensor<f32[a=2, b=4]>
  }
}

// -----

named.program "p" {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 2>} : !named.tensor<f32[a=2]>
    // expected-error @below {{reaches past the end of "a"}}
    %y = named.pad %x {dim = "a", start = 3} : (!named.tensor<f32[a=2]>) -> !named.tensor<f32[a=4]>
  }
}

// -----

named.program "p" {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 2>} : !named.tensor<f32[a=2]>
    // expected-error @below {{needs parts that fill the result}}
    %y = named.concat %x {dim = "a"} : (!named.tensor<f32[a=2]>) -> !named.tensor<f32[a=4]>
  }
}

// -----

named.program "p" {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 4>} : !named.tensor<f32[a=4]>
    // expected-error @below {{reaches past the end of "a"}}
    %y = named.concat %x, %x {dim = "a"} : (!named.tensor<f32[a=4]>, !named.tensor<f32[a=4]>) -> !named.tensor<f32[a=4]>
  }
}

// -----

named.program "p" {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 4>} : !named.tensor<f32[a=4]>
    // expected-error @below {{needs tensors that differ only in the size of "b"}}
    %y = named.shift %x {dim = "b", offset = 1} : (!named.tensor<f32[a=4]>) -> !named.tensor<f32[a=4]>
  }
}
