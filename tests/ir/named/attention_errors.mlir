// RUN: meshc-opt %s --split-input-file --verify-diagnostics

named.program "p" {
  named.function @step {
    %q = named.input "q" {sizes = array<i64: 4, 2>} : !named.tensor<f32[a=4, d=2]>
    %k = named.input "k" {sizes = array<i64: 8, 2>} : !named.tensor<f32[b=8, d=2]>
    // expected-error @below {{names a dimension that its operands lack}}
    %y:2 = named.attention %q, %k, %k
        {query_dim = "c", key_dim = "b", depth_dim = "d", value_dim = "d", scale = 1.0 : f32}
        : (!named.tensor<f32[a=4, d=2]>, !named.tensor<f32[b=8, d=2]>, !named.tensor<f32[b=8, d=2]>) -> (!named.tensor<f32[a=4, d=2]>, !named.tensor<f32[a=4]>)
  }
}

// -----

named.program "p" {
  named.function @step {
    %k = named.input "k" {sizes = array<i64: 8, 2>} : !named.tensor<f32[b=8, d=2]>
    // expected-error @below {{keys in its queries}}
    %y:2 = named.attention %k, %k, %k
        {query_dim = "b", key_dim = "b", depth_dim = "d", value_dim = "d", scale = 1.0 : f32}
        : (!named.tensor<f32[b=8, d=2]>, !named.tensor<f32[b=8, d=2]>, !named.tensor<f32[b=8, d=2]>) -> (!named.tensor<f32[b=8, d=2]>, !named.tensor<f32[b=8]>)
  }
}

// -----

named.program "p" {
  named.function @step {
    %q = named.input "q" {sizes = array<i64: 4, 2>} : !named.tensor<f32[a=4, d=2]>
    %k = named.input "k" {sizes = array<i64: 2, 8, 2>} : !named.tensor<f32[heads=2, b=8, d=2]>
    %v = named.input "v" {sizes = array<i64: 8, 2>} : !named.tensor<f32[b=8, d=2]>
    // expected-error @below {{has an operand that does not broadcast to its queries}}
    %y:2 = named.attention %q, %k, %v
        {query_dim = "a", key_dim = "b", depth_dim = "d", value_dim = "d", scale = 1.0 : f32}
        : (!named.tensor<f32[a=4, d=2]>, !named.tensor<f32[heads=2, b=8, d=2]>, !named.tensor<f32[b=8, d=2]>) -> (!named.tensor<f32[a=4, d=2]>, !named.tensor<f32[a=4]>)
  }
}

// -----

named.program "p" {
  named.function @step {
    %q = named.input "q" {sizes = array<i64: 4, 2>} : !named.tensor<f32[a=4, d=2]>
    %k = named.input "k" {sizes = array<i64: 8, 2>} : !named.tensor<f32[b=8, d=2]>
    // expected-error @below {{has an operand that does not broadcast to its queries}}
    %y:2 = named.attention %q, %k, %k bias %q
        {query_dim = "a", key_dim = "b", depth_dim = "d", value_dim = "d", scale = 1.0 : f32}
        : (!named.tensor<f32[a=4, d=2]>, !named.tensor<f32[b=8, d=2]>, !named.tensor<f32[b=8, d=2]>, !named.tensor<f32[a=4, d=2]>) -> (!named.tensor<f32[a=4, d=2]>, !named.tensor<f32[a=4]>)
  }
}

// -----

named.program "p" {
  named.function @step {
    %q = named.input "q" {sizes = array<i64: 4, 2>} : !named.tensor<f32[a=4, d=2]>
    %k = named.input "k" {sizes = array<i64: 8, 2>} : !named.tensor<f32[b=8, d=2]>
    // expected-error @below {{needs a value and a logsumexp for each query}}
    %y:2 = named.attention %q, %k, %k
        {query_dim = "a", key_dim = "b", depth_dim = "d", value_dim = "d", scale = 1.0 : f32}
        : (!named.tensor<f32[a=4, d=2]>, !named.tensor<f32[b=8, d=2]>, !named.tensor<f32[b=8, d=2]>) -> (!named.tensor<f32[a=4, d=2]>, !named.tensor<f32[b=8]>)
  }
}

// -----

named.program "p" {
  named.function @step {
    %q = named.input "q" {sizes = array<i64: 4, 2>} : !named.tensor<f32[a=4, d=2]>
    %k = named.input "k" {sizes = array<i64: 8, 2>} : !named.tensor<f32[b=8, d=2]>
    // expected-error @below {{takes random operands exactly when it has dropout}}
    %y:2 = named.attention %q, %k, %k
        {query_dim = "a", key_dim = "b", depth_dim = "d", value_dim = "d", scale = 1.0 : f32, dropout = 0.5 : f32}
        : (!named.tensor<f32[a=4, d=2]>, !named.tensor<f32[b=8, d=2]>, !named.tensor<f32[b=8, d=2]>) -> (!named.tensor<f32[a=4, d=2]>, !named.tensor<f32[a=4]>)
  }
}

// -----

named.program "p" {
  named.function @step {
    %q = named.input "q" {sizes = array<i64: 4, 2>} : !named.tensor<f32[a=4, d=2]>
    %k = named.input "k" {sizes = array<i64: 8, 2>} : !named.tensor<f32[b=8, d=2]>
    %lse = named.input "lse" {sizes = array<i64: 4>} : !named.tensor<f32[a=4]>
    // expected-error @below {{needs each gradient in the shape of its operand}}
    %d:3 = named.attention_gradient %q, %lse, %lse, %q, %k, %k
        {query_dim = "a", key_dim = "b", depth_dim = "d", value_dim = "d", scale = 1.0 : f32}
        : (!named.tensor<f32[a=4, d=2]>, !named.tensor<f32[a=4]>, !named.tensor<f32[a=4]>, !named.tensor<f32[a=4, d=2]>, !named.tensor<f32[b=8, d=2]>, !named.tensor<f32[b=8, d=2]>) -> (!named.tensor<f32[a=4, d=2]>, !named.tensor<f32[a=4, d=2]>, !named.tensor<f32[b=8, d=2]>)
  }
}

// -----

!q = !named.tensor<f32[a=4, d=2]>
named.program "p" {
  named.function @step {
    %q = named.input "q" {sizes = array<i64: 4, 2>} : !q
    %start = named.constant 0.0 : !named.tensor<i32[]>
    // expected-error @below {{takes no bias or start in a ring}}
    %y:2 = named.attention %q, %q, %q key_start %start
        {query_dim = "a", key_dim = "b", depth_dim = "d", value_dim = "d", scale = 1.0 : f32, ring}
        : (!q, !q, !q, !named.tensor<i32[]>) -> (!q, !named.tensor<f32[a=4]>)
  }
}
