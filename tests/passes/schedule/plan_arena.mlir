// RUN: meshc-opt %s --split-input-file --verify-diagnostics --plan-arena --verify-arena \
// RUN:   --mlir-print-local-scope \
// RUN:   | FileCheck %s --implicit-check-not=loop.copy

// Each of these takes 1024 bytes, and the runtime's scalars take the arena's first 256.
!t = !named.tensor<f32[a=256]>

// A product cannot work in place, but the third result takes the memory of the first.
// CHECK-LABEL: "lives_apart_share_memory"
// CHECK: arena_bytes = 3328 : i64
// CHECK: named.einsum {{.*}} arena.places = [affine_map<() -> ([[FIRST:[0-9]+]])>]
// CHECK: named.einsum
// CHECK: named.einsum {{.*}} arena.places = [affine_map<() -> ([[FIRST]])>]
named.program "lives_apart_share_memory" {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 256>} : !t
    %0 = named.einsum %x, %x : (!t, !t) -> !t
    %1 = named.einsum %0, %x : (!t, !t) -> !t
    %2 = named.einsum %1, %x : (!t, !t) -> !t
    named.output loss %2 : !t
  }
}

// CHECK-LABEL: "an_update_in_place"
// CHECK: arena_bytes = 1280 : i64
named.program "an_update_in_place" {
  named.variable trained @w {sizes = array<i64: 256>} : !t
  loop.kernel @negate rows [256] columns [] attributes {inputs = 1} {
  ^bb0(%in: memref<?xf32>, %out: memref<?xf32>, %i: index):
    %x = loop.load %in[%i] by [1] : memref<?xf32>
    %y = arith.negf %x : f32
    loop.store %y, %out[%i] by [1] : memref<?xf32>
  }
  named.function @step {
    %w = named.read @w : !t
    %next = loop.launch @negate(%w) : (!t) -> !t
    named.assign %w = %next : !t
  }
}

// CHECK-LABEL: "an_update_waits_for_the_last_reader"
// CHECK: named.read {{.*}} arena.places = [affine_map<() -> ([[W:[0-9]+]])>]
// CHECK: %[[NEXT:.*]] = loop.launch
// CHECK: named.einsum
// CHECK: loop.copy %[[NEXT]] {{.*}}arena.places = [affine_map<() -> ([[W]])>]
named.program "an_update_waits_for_the_last_reader" {
  named.variable trained @w {sizes = array<i64: 256>} : !t
  loop.kernel @negate rows [256] columns [] attributes {inputs = 1} {
  ^bb0(%in: memref<?xf32>, %out: memref<?xf32>, %i: index):
    %x = loop.load %in[%i] by [1] : memref<?xf32>
    %y = arith.negf %x : f32
    loop.store %y, %out[%i] by [1] : memref<?xf32>
  }
  named.function @step {
    %w = named.read @w : !t
    %next = loop.launch @negate(%w) : (!t) -> !t
    named.assign %w = %next : !t
    %late = named.einsum %w, %w : (!t, !t) -> !t
    named.output loss %late : !t
  }
}

// CHECK-LABEL: "a_slice_is_a_view"
// CHECK: arena_bytes = 1280 : i64
// CHECK: named.slice {{.*}}arena.places = [affine_map<() -> (296)>]
named.program "a_slice_is_a_view" {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 256>} : !t
    %part = named.slice %x {dim = "a", start = 10} : (!t) -> !named.tensor<f32[a=4]>
  }
}

!stack = !named.tensor<f32[layers=3, a=256]>

// The input is copied, as the scan overwrites what it carries. Each layer writes its own slot.
// CHECK-LABEL: "a_scan_writes_in_place"
// CHECK: arena_bytes = 5376 : i64
// CHECK: loop.copy {{.*}} arena.places = [affine_map<() -> ([[CARRIED:[0-9]+]])>]
// CHECK: named.scan {{.*}} arena.places = [affine_map<() -> ([[CARRIED]])>, affine_map<() -> ([[STACK:[0-9]+]])>]
// CHECK: named.einsum {{.*}}arena.places = [affine_map<(d0) -> (d0 * 1024 + [[STACK]])>]
// CHECK: loop.launch {{.*}}arena.places = [affine_map<() -> ([[CARRIED]])>]
named.program "a_scan_writes_in_place" {
  loop.kernel @negate rows [256] columns [] attributes {inputs = 1} {
  ^bb0(%in: memref<?xf32>, %out: memref<?xf32>, %i: index):
    %x = loop.load %in[%i] by [1] : memref<?xf32>
    %y = arith.negf %x : f32
    loop.store %y, %out[%i] by [1] : memref<?xf32>
  }
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 256>} : !t
    %y, %all = named.scan layers carry(%x) over() {dim = "layers", size = 3, id = 0} : (!t) -> (!t, !stack) {
    ^bb0(%h: !t):
      %kept = named.einsum %h, %h : (!t, !t) -> !t
      %next = loop.launch @negate(%h) : (!t) -> !t
      named.yield %next, %kept : !t, !t
    }
    named.output loss %all : !stack
  }
}

// Both functions write the cache where it lies. The second keeps the first's input, and the weight
// that it does not read.
// CHECK-LABEL: "functions_share_variables"
// CHECK: @w {offset = 256 : i64
// CHECK: @keys {offset = 1280 : i64
// CHECK: @prefill attributes {arena_bytes = 3328 : i64}
// CHECK: named.input {{.*}} -> (2304)>]
// CHECK: named.einsum {{.*}} -> (1280)>]
// CHECK: @decode attributes {arena_bytes = 4352 : i64}
// CHECK: named.input {{.*}} -> (3328)>]
// CHECK: loop.launch {{.*}} -> (1280)>]
named.program "functions_share_variables" {
  named.variable frozen @w {sizes = array<i64: 256>} : !t
  named.variable cache @keys {sizes = array<i64: 256>} : !t
  loop.kernel @negate rows [256] columns [] attributes {inputs = 1} {
  ^bb0(%in: memref<?xf32>, %out: memref<?xf32>, %i: index):
    %x = loop.load %in[%i] by [1] : memref<?xf32>
    %y = arith.negf %x : f32
    loop.store %y, %out[%i] by [1] : memref<?xf32>
  }
  named.function @prefill {
    %x = named.input "x" {sizes = array<i64: 256>} : !t
    %w = named.read @w : !t
    %keys = named.read @keys : !t
    %new = named.einsum %x, %w : (!t, !t) -> !t
    named.assign %keys = %new : !t
  }
  named.function @decode {
    %x = named.input "x" {sizes = array<i64: 256>} : !t
    %keys = named.read @keys : !t
    %new = loop.launch @negate(%keys) : (!t) -> !t
    named.assign %keys = %new : !t
  }
}

!token = !named.tensor<!named.token[]>

// What is sent lives until the wait, so the work in between takes other memory.
// CHECK-LABEL: "work_between_a_start_and_its_wait"
// CHECK: arena_bytes = 4352 : i64
named.program "work_between_a_start_and_its_wait" attributes {mesh = #named.mesh<x=2>} {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 256>} : !t
    %sent = named.einsum %x, %x : (!t, !t) -> !t
    %buffer, %t = spmd.start permute %sent over [0] {shift = 1} : (!t) -> !t, !token
    %meanwhile = named.einsum %x, %x : (!t, !t) -> !t
    %received = spmd.wait %t for %buffer : !token for !t
  }
}

// -----

!huge = !named.tensor<f32[a=1073741824, b=1073741824]>

named.program "too_large" {
  // expected-error @below {{a device's tensors take more than the limit of 2^62 bytes}}
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 1073741824, 1073741824>} : !huge
    %y = named.input "y" {sizes = array<i64: 1073741824, 1073741824>} : !huge
  }
}
