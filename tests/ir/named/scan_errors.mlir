// RUN: meshc-opt %s --split-input-file --verify-diagnostics

named.program "p" {
  named.function @step {
    %x = named.input "x" {sizes = array<i64>} : !named.tensor<f32[]>
    %stack = named.input "stack" {sizes = array<i64: 4>} : !named.tensor<f32[a=4]>
    // expected-error @below {{needs an argument for each operand}}
    %y = named.scan layers carry(%x) over(%stack) {dim = "a", size = 4, id = 0} : (!named.tensor<f32[]>, !named.tensor<f32[a=4]>) -> !named.tensor<f32[]> {
    ^bb0(%carried: !named.tensor<f32[]>):
      named.yield %carried : !named.tensor<f32[]>
    }
  }
}

// -----

named.program "p" {
  named.function @step {
    %x = named.input "x" {sizes = array<i64>} : !named.tensor<f32[]>
    // expected-error @below {{a yielded value for each result}}
    %y:2 = named.scan layers carry(%x) over() {dim = "a", size = 4, id = 0} : (!named.tensor<f32[]>) -> (!named.tensor<f32[]>, !named.tensor<f32[a=4]>) {
    ^bb0(%carried: !named.tensor<f32[]>):
      named.yield %carried : !named.tensor<f32[]>
    }
  }
}

// -----

named.program "p" {
  named.function @step {
    %x = named.input "x" {sizes = array<i64>} : !named.tensor<f32[]>
    %other = named.input "other" {sizes = array<i64: 8>} : !named.tensor<f32[b=8]>
    // expected-error @below {{must keep the types that it carries, and stack along "a"}}
    %y = named.scan layers carry(%x) over() {dim = "a", size = 4, id = 0} : (!named.tensor<f32[]>) -> !named.tensor<f32[b=8]> {
    ^bb0(%carried: !named.tensor<f32[]>):
      named.yield %other : !named.tensor<f32[b=8]>
    }
  }
}

// -----

named.program "p" {
  named.function @step {
    %x = named.input "x" {sizes = array<i64>} : !named.tensor<f32[]>
    %stack = named.input "stack" {sizes = array<i64: 4>} : !named.tensor<f32[a=4]>
    // expected-error @below {{must keep the types that it carries, and stack along "a"}}
    %y = named.scan layers carry(%x) over(%stack) {dim = "a", size = 3, id = 0} : (!named.tensor<f32[]>, !named.tensor<f32[a=4]>) -> !named.tensor<f32[]> {
    ^bb0(%carried: !named.tensor<f32[]>, %slice: !named.tensor<f32[]>):
      named.yield %slice : !named.tensor<f32[]>
    }
  }
}

// -----

named.program "p" {
  named.function @step {
    // expected-error @below {{expects parent op 'named.scan'}}
    named.yield
  }
}

// -----

named.program "p" {
  named.function @step {
    // expected-error @below {{runs layers in reverse exactly if it is an adjoint}}
    named.scan layers carry() over() {dim = "a", size = 4, id = 0, reverse} : () -> () {
      named.yield
    }
  }
}
