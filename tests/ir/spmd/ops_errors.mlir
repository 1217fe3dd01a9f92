// RUN: meshc-opt %s --split-input-file --verify-diagnostics

%x = named.constant 1.0 : !named.tensor<f32[]>
// expected-error @below {{must be inside a function}}
%y = spmd.all_reduce sum %x over [0] : (!named.tensor<f32[]>) -> !named.tensor<f32[]>

// -----

named.program "p" attributes {mesh = #named.mesh<x=2, y=4>} {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 4>} : !named.tensor<f32[a=4]>
    // expected-error @below {{needs distinct dimensions of the mesh}}
    %y = spmd.all_reduce sum %x over [3] : (!named.tensor<f32[a=4]>) -> !named.tensor<f32[a=4]>
  }
}

// -----

named.program "p" attributes {mesh = #named.mesh<x=2, y=4>} {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 4>} : !named.tensor<f32[a=4]>
    // expected-error @below {{needs distinct dimensions of the mesh}}
    %y = spmd.all_reduce sum %x over [0, 0] : (!named.tensor<f32[a=4]>) -> !named.tensor<f32[a=4]>
  }
}

// -----

named.program "p" attributes {mesh = #named.mesh<x=2, y=4>} {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 4>} : !named.tensor<f32[a=4]>
    // expected-error @below {{has the wrong result for a group of 8}}
    %y = spmd.all_reduce sum %x over [0, 1] : (!named.tensor<f32[a=4]>) -> !named.tensor<i32[a=4]>
  }
}

// -----

named.program "p" attributes {mesh = #named.mesh<x=2, y=4>} {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 4>} : !named.tensor<f32[a=4]>
    // expected-error @below {{has the wrong result for a group of 4}}
    %y = spmd.all_gather %x over [1] {dim = "a"} : (!named.tensor<f32[a=4]>) -> !named.tensor<f32[a=8]>
  }
}

// -----

named.program "p" attributes {mesh = #named.mesh<x=2, y=4>} {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 4>} : !named.tensor<f32[a=4]>
    // expected-error @below {{has the wrong result for a group of 2}}
    %y = spmd.all_gather %x over [0] {dim = "b"} : (!named.tensor<f32[a=4]>) -> !named.tensor<f32[a=4]>
  }
}

// -----

named.program "p" attributes {mesh = #named.mesh<x=2, y=4>} {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 4>} : !named.tensor<f32[a=4]>
    // expected-error @below {{has the wrong result for a group of 4}}
    %y = spmd.own_slice %x over [1] {dim = "a"} : (!named.tensor<f32[a=4]>) -> !named.tensor<f32[a=2]>
  }
}

// -----

named.program "p" attributes {mesh = #named.mesh<x=2, y=4>} {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 4>} : !named.tensor<f32[a=4]>
    // expected-error @below {{has the wrong result for a group of 2}}
    %y = spmd.reduce_scatter %x over [0] {dim = "a"} : (!named.tensor<f32[a=4]>) -> !named.tensor<f32[a=4]>
  }
}

// -----

named.program "p" attributes {mesh = #named.mesh<x=2, y=4>} {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 4, 8>} : !named.tensor<f32[a=4, b=8]>
    // expected-error @below {{has the wrong result for a group of 2}}
    %y = spmd.all_to_all %x over [0] {split_dim = "a", concat_dim = "b"} : (!named.tensor<f32[a=4, b=8]>) -> !named.tensor<f32[a=8, b=4]>
  }
}

// -----

named.program "p" attributes {mesh = #named.mesh<x=2, y=4>} {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 4>} : !named.tensor<f32[a=4]>
    // expected-error @below {{has the wrong result for a group of 2}}
    %y = spmd.permute %x over [0] {shift = 1} : (!named.tensor<f32[a=4]>) -> !named.tensor<f32[a=2]>
  }
}

// -----

named.program "p" attributes {mesh = #named.mesh<x=2, y=4>} {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 4>} : !named.tensor<f32[a=4]>
    // expected-error @below {{transposes exactly two axes}}
    %y = spmd.permute %x over [0] {shift = 0, transpose} : (!named.tensor<f32[a=4]>) -> !named.tensor<f32[a=4]>
  }
}

// -----

!a = !named.tensor<f32[a=4]>
!token = !named.tensor<!named.token[]>

named.program "p" attributes {mesh = #named.mesh<x=2>} {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 4>} : !a
    // expected-error @below {{needs one wait for its token}}
    %sent, %t = spmd.start all_reduce %x over [0] : (!a) -> !a, !token
  }
}

// -----

!a = !named.tensor<f32[a=4]>
!token = !named.tensor<!named.token[]>

named.program "p" attributes {mesh = #named.mesh<x=2>} {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 4>} : !a
    // expected-error @below {{has a buffer that is read before its wait}}
    %sent, %t = spmd.start all_reduce %x over [0] : (!a) -> !a, !token
    %early = named.exp %sent : !a
    %y = spmd.wait %t for %sent : !token for !a
  }
}

// -----

!a = !named.tensor<f32[a=4]>
!token = !named.tensor<!named.token[]>

named.program "p" attributes {mesh = #named.mesh<x=2>} {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 4>} : !a
    // expected-error @below {{has a buffer that is read before its wait}}
    %sent, %t = spmd.start all_reduce %x over [0] : (!a) -> !a, !token
    %other, %u = spmd.start all_reduce %x over [0] : (!a) -> !a, !token
    %y = spmd.wait %t for %other : !token for !a
    %z = spmd.wait %u for %sent : !token for !a
  }
}

// -----

!a = !named.tensor<f32[a=4]>
!token = !named.tensor<!named.token[]>

named.program "p" attributes {mesh = #named.mesh<x=2>} {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 4>} : !a
    // expected-error @below {{has the wrong buffer for a group of 2}}
    %sent, %t = spmd.start all_gather %x over [0] : (!a) -> !a, !token
    %y = spmd.wait %t for %sent : !token for !a
  }
}

// -----

!a = !named.tensor<f32[a=4]>
!token = !named.tensor<!named.token[]>

named.program "p" attributes {mesh = #named.mesh<x=2>} {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 4>} : !a
    // expected-error @below {{can start ahead only an all-gather in a scan}}
    %sent, %t = spmd.start all_reduce %x over [0] {ahead} : (!a) -> !a, !token
    %y = spmd.wait %t for %sent : !token for !a
  }
}

// -----

!a = !named.tensor<f32[a=4]>
!token = !named.tensor<!named.token[]>

named.program "p" attributes {mesh = #named.mesh<x=2>} {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 4>} : !a
    %all, %ts = named.scan layers carry() over() {dim = "layers", size = 3, id = 0} : () -> (!named.tensor<f32[layers=3, a=4]>, !named.tensor<!named.token[layers=3]>) {
      // expected-error @below {{may outlast a turn only as a bucket}}
      %sent, %t = spmd.start all_reduce %x over [0] : (!a) -> !a, !token
      named.yield %sent, %t : !a, !token
    }
    %y = spmd.wait %ts for %all : !named.tensor<!named.token[layers=3]> for !named.tensor<f32[layers=3, a=4]>
  }
}

// -----

!a = !named.tensor<f32[a=4]>
!token = !named.tensor<!named.token[]>

named.program "p" attributes {mesh = #named.mesh<x=2>} {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 4>} : !a
    %all, %ts = named.scan layers carry() over() {dim = "layers", size = 3, id = 0} : () -> (!named.tensor<f32[layers=3, a=4]>, !named.tensor<!named.token[layers=3]>) {
      // expected-error @below {{has a buffer that is read before its wait}}
      %sent, %t = spmd.start all_reduce %x over [0] {bucket} : (!a) -> !a, !token
      named.yield %sent, %t : !a, !token
    }
    %early = named.exp %all : !named.tensor<f32[layers=3, a=4]>
    %y = spmd.wait %ts for %all : !named.tensor<!named.token[layers=3]> for !named.tensor<f32[layers=3, a=4]>
  }
}
