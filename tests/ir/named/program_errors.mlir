// RUN: meshc-opt %s --split-input-file --verify-diagnostics

// expected-error @below {{the size of "x" must be positive}}
named.program "p" attributes {mesh = #named.mesh<x=0>} {
  named.function @step {
  ^bb0:
  }
}

// -----

// expected-error @below {{expected ':'}}
named.program "p" attributes {layout = #named.layout<batch>} {
  named.function @step {
  ^bb0:
  }
}

// -----

named.program "p" {
  named.function @step {
    // expected-error @below {{needs a size for each dimension}}
    %x = named.input "x" {sizes = array<i64: 4>} : !named.tensor<f32[a=4, b=8]>
  }
}

// -----

named.program "p" {
  // expected-error @below {{needs a size for each dimension}}
  named.variable trained @w {sizes = array<i64: 4, 8>} : !named.tensor<f32[a=4]>
}

// -----

// expected-error @below {{expects parent op 'named.function'}}
%x = named.input "x" {sizes = array<i64>} : !named.tensor<f32[]>

// -----

named.program "p" {
  named.function @step {
    // expected-error @below {{expects parent op 'builtin.module'}}
    named.declare "a" = "4" {origin = "the model"}
  }
}

// -----

named.program "p" {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 4>} : !named.tensor<f32[a=4]>
    // expected-error @below {{needs a scalar loss}}
    %g = named.gradients %x by(%x) : (!named.tensor<f32[a=4]>, !named.tensor<f32[a=4]>) -> !named.tensor<f32[a=4]>
  }
}

// -----

named.program "p" {
  named.function @step {
    %loss = named.input "loss" {sizes = array<i64>} : !named.tensor<f32[]>
    %x = named.input "x" {sizes = array<i64: 4>} : !named.tensor<f32[a=4]>
    // expected-error @below {{needs each gradient in the type of its value}}
    %g = named.gradients %loss by(%x) : (!named.tensor<f32[]>, !named.tensor<f32[a=4]>) -> !named.tensor<f32[]>
  }
}

// -----

named.program "p" {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 4>} : !named.tensor<f32[a=4]>
    // expected-error @below {{needs a variable}}
    named.assign %x = %x : !named.tensor<f32[a=4]>
  }
}

// -----

named.program "p" {
  named.variable trained @w {sizes = array<i64>} : !named.tensor<f32[]>
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 4>} : !named.tensor<f32[a=4]>
    %w = named.read @w : !named.tensor<f32[]>
    // expected-error @below {{all of {variable, value} have same type}}
    "named.assign"(%w, %x) : (!named.tensor<f32[]>, !named.tensor<f32[a=4]>) -> ()
  }
}

// -----

named.program "p" {
  // expected-error @below {{is of another variable exactly if it is optimizer state}}
  named.variable optimizer_state @w {sizes = array<i64>} : !named.tensor<f32[]>
}

// -----

named.program "p" {
  named.variable frozen @w {sizes = array<i64>} : !named.tensor<f32[]>
  // expected-error @below {{must be the state of a trained variable}}
  named.variable optimizer_state @m of @w {sizes = array<i64>} : !named.tensor<f32[]>
}

// -----

named.program "p" {
  named.variable trained @w {sizes = array<i64>} : !named.tensor<f32[]>
  named.function @step {
    // expected-error @below {{needs a variable of its type}}
    %w = named.read @w : !named.tensor<f32[a=4]>
  }
}

// -----

named.program "p" {
  named.variable trained @w {sizes = array<i64>} : !named.tensor<f32[]>
  named.function @step {
    %w = named.read @w : !named.tensor<f32[]>
    // expected-error @below {{repeats an earlier read}}
    %again = named.read @w : !named.tensor<f32[]>
  }
}

// -----

named.program "p" {
  named.variable frozen @w {sizes = array<i64>} : !named.tensor<f32[]>
  named.function @step {
    %w = named.read @w : !named.tensor<f32[]>
    // expected-error @below {{cannot change a frozen variable}}
    named.assign %w = %w : !named.tensor<f32[]>
  }
}

// -----

named.program "p" {
  named.variable frozen @w {sizes = array<i64>} : !named.tensor<f32[]>
  named.function @step {
    %w = named.read @w : !named.tensor<f32[]>
    // expected-error @below {{needs @w to be a trained variable}}
    named.update [@w] by(%w : !named.tensor<f32[]>) {
    ^bb0(%g: !named.tensor<f32[]>):
    }
  }
}

// -----

named.program "p" {
  named.variable trained @w {sizes = array<i64>} : !named.tensor<f32[]>
  named.function @step {
    %w = named.read @w : !named.tensor<f32[]>
    // expected-error @below {{needs a parameter and an argument for each gradient}}
    named.update [] by(%w : !named.tensor<f32[]>) {
    ^bb0(%g: !named.tensor<f32[]>):
    }
  }
}

// -----

named.program "p" {
  named.function @step {
    %x = named.scalar "x" : !named.tensor<f32[]>
    // expected-error @below {{give one for each input}}
    %y = named.custom_gradient %x of(%x) : (!named.tensor<f32[]>, !named.tensor<f32[]>) -> !named.tensor<f32[]> {
    ^bb0(%g: !named.tensor<f32[]>):
      named.cotangents
    }
  }
}
