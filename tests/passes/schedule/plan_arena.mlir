// RUN: meshc-opt %s --split-input-file --verify-diagnostics --plan-arena --verify-arena \
// RUN:   | FileCheck %s --implicit-check-not=loop.copy

// Each of these takes 1024 bytes, and the runtime's scalars take the arena's first 256.
!t = !named.tensor<f32[a=256]>

loop.kernel @negate rows [256] columns [] attributes {inputs = 1} {
^bb0(%in: memref<?xf32>, %out: memref<?xf32>, %i: index):
  %x = loop.load %in[%i] by [1] : memref<?xf32>
  %y = arith.negf %x : f32
  loop.store %y, %out[%i] by [1] : memref<?xf32>
}

// A product cannot work in place, but the third result takes the memory of the first.
// CHECK-LABEL: "lives_apart_share_memory" attributes {arena.bytes = 3328 : i64,
// CHECK: named.einsum {{.*}} arena.places = [array<i64: [[FIRST:[0-9]+]]>]
// CHECK: named.einsum
// CHECK: named.einsum {{.*}} arena.places = [array<i64: [[FIRST]]>]
named.program "lives_apart_share_memory" {
  %x = named.input "x" {sizes = array<i64: 256>} : !t
  %0 = named.einsum %x, %x : (!t, !t) -> !t
  %1 = named.einsum %0, %x : (!t, !t) -> !t
  %2 = named.einsum %1, %x : (!t, !t) -> !t
  named.output loss %2 : !t
}

// CHECK-LABEL: "an_update_in_place" attributes {arena.bytes = 1280 : i64,
named.program "an_update_in_place" {
  %w = named.variable "w" {sizes = array<i64: 256>} : !t
  %next = loop.launch @negate(%w) : (!t) -> !t
  named.assign %w = %next : !t
}

// CHECK-LABEL: "an_update_waits_for_the_last_reader"
// CHECK: named.variable {{.*}} arena.places = [array<i64: [[W:[0-9]+]]>]
// CHECK: %[[NEXT:.*]] = loop.launch
// CHECK: named.einsum
// CHECK: loop.copy %[[NEXT]] {{.*}}arena.places = [array<i64: [[W]]>]
named.program "an_update_waits_for_the_last_reader" {
  %w = named.variable "w" {sizes = array<i64: 256>} : !t
  %next = loop.launch @negate(%w) : (!t) -> !t
  named.assign %w = %next : !t
  %late = named.einsum %w, %w : (!t, !t) -> !t
  named.output loss %late : !t
}

// CHECK-LABEL: "a_slice_is_a_view" attributes {arena.bytes = 1280 : i64,
// CHECK: named.slice {{.*}}arena.places = [array<i64: 296>]
named.program "a_slice_is_a_view" {
  %x = named.input "x" {sizes = array<i64: 256>} : !t
  %part = named.slice %x {dim = "a", start = 10} : (!t) -> !named.tensor<f32[a=4]>
}

!stack = !named.tensor<f32[layers=3, a=256]>

// The input is copied, as the scan overwrites what it carries. Each layer writes its own slot.
// CHECK-LABEL: "a_scan_writes_in_place" attributes {arena.bytes = 5376 : i64,
// CHECK: loop.copy {{.*}} arena.places = [array<i64: [[CARRIED:[0-9]+]]>]
// CHECK: named.scan {{.*}} arena.places = [array<i64: [[CARRIED]]>, array<i64: [[STACK:[0-9]+]]>]
// CHECK: named.einsum {{.*}}arena.places = [array<i64: [[STACK]], 1024>]
// CHECK: loop.launch {{.*}}arena.places = [array<i64: [[CARRIED]]>]
named.program "a_scan_writes_in_place" {
  %x = named.input "x" {sizes = array<i64: 256>} : !t
  %y, %all = named.scan carry(%x) over() {dim = "layers", size = 3, id = 0} : (!t) -> (!t, !stack) {
  ^bb0(%h: !t):
    %kept = named.einsum %h, %h : (!t, !t) -> !t
    %next = loop.launch @negate(%h) : (!t) -> !t
    named.yield %next, %kept : !t, !t
  }
  named.output loss %all : !stack
}

// -----

!huge = !named.tensor<f32[a=1073741824, b=1073741824]>

// expected-error @below {{a device's tensors take more than the limit of 2^62 bytes}}
named.program "too_large" {
  %x = named.input "x" {sizes = array<i64: 1073741824, 1073741824>} : !huge
  %y = named.input "y" {sizes = array<i64: 1073741824, 1073741824>} : !huge
}
