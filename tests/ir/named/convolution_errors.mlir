// RUN: meshc-opt %s --split-input-file --verify-diagnostics

!x = !named.tensor<f32[h=4, c=2]>
named.program "p" {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 4, 2>} : !x
    // expected-error @below {{needs one to three windows, each along its own dimension of both sides}}
    %y, %taps = named.max_pool %x {windows = [#named.window<dim = "w", size = 2>]}
        : (!x) -> (!x, !named.tensor<i32[h=4, c=2]>)
  }
}

// -----

!x = !named.tensor<f32[h=4, c=2]>
named.program "p" {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 4, 2>} : !x
    // expected-error @below {{needs tensors of f32 that differ only along its windows}}
    %y, %taps = named.max_pool %x {windows = [#named.window<dim = "h", size = 2>]}
        : (!x) -> (!named.tensor<f32[h=3]>, !named.tensor<i32[h=3]>)
  }
}

// -----

!x = !named.tensor<f32[h=4, c=2]>
!w = !named.tensor<f32[c=2, t=3]>
named.program "p" {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 4, 2>} : !x
    %w = named.input "w" {sizes = array<i64: 2, 3>} : !w
    // expected-error @below {{needs taps in its filter, and other dimensions in two tensors at one size}}
    %y = named.convolution output %x, %w {windows = [#named.window<dim = "h", taps = "t", size = 2>]}
        : (!x, !w) -> !named.tensor<f32[h=3]>
  }
}

// -----

!x = !named.tensor<f32[h=4, c=2]>
!w = !named.tensor<f32[c=2, t=3]>
named.program "p" {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 4, 2>} : !x
    %w = named.input "w" {sizes = array<i64: 2, 3>} : !w
    // expected-error @below {{needs a result of its operands' type, or f32}}
    %y = named.convolution output %x, %w {windows = [#named.window<dim = "h", taps = "t", size = 3>]}
        : (!x, !w) -> !named.tensor<bf16[h=2]>
  }
}
