// RUN: meshc-opt %s --verify-arena --split-input-file --verify-diagnostics

// A place is an offset, then the strides of the layer, its parity, the microbatch, the chunk and the
// slots. Each !t takes 256 bytes.
!t = !named.tensor<f32[a=64]>
!stack = !named.tensor<f32[layers=3, a=64]>

// Each layer reads its own slot and writes the next, and a temporary's memory is used again.
named.program "sound" attributes {arena.bytes = 8192} {
  %x = named.input "x" {sizes = array<i64: 64>, arena.places = [array<i64: 256>]} : !t
  %first = loop.copy %x {arena.places = [array<i64: 1024>]} : !t
  %y, %all = named.scan carry(%first) over() {dim = "layers", size = 3, id = 0,
      arena.places = [array<i64: 1792>, array<i64: 1024>],
      arena.argument_places = [array<i64: 1024, 256>]} : (!t) -> (!t, !stack) {
  ^bb0(%h: !t):
    %t = named.einsum %h, %x {arena.places = [array<i64: 512>]} : (!t, !t) -> !t
    %next = named.einsum %t, %h {arena.places = [array<i64: 1280, 256>]} : (!t, !t) -> !t
    named.yield %next, %h : !t, !t
  }
  %z = named.einsum %y, %y {arena.places = [array<i64: 512>]} : (!t, !t) -> !t
  named.output loss %z : !t
  named.output loss %all : !stack
}

// -----

!t = !named.tensor<f32[a=64]>

named.program "two_live_values_overlap" attributes {arena.bytes = 8192} {
  %x = named.input "x" {sizes = array<i64: 64>, arena.places = [array<i64: 256>]} : !t
  %a = named.einsum %x, %x {arena.places = [array<i64: 512>]} : (!t, !t) -> !t
  // expected-note @below {{writes there}}
  %b = named.einsum %x, %x {arena.places = [array<i64: 764>]} : (!t, !t) -> !t
  // expected-error @below {{needs a value that has been overwritten}}
  %c = named.einsum %a, %b {arena.places = [array<i64: 2048>]} : (!t, !t) -> !t
}

// -----

!t = !named.tensor<f32[a=64]>

named.program "a_product_in_place" attributes {arena.bytes = 8192} {
  %x = named.input "x" {sizes = array<i64: 64>, arena.places = [array<i64: 256>]} : !t
  %a = named.einsum %x, %x {arena.places = [array<i64: 512>]} : (!t, !t) -> !t
  // expected-error @below {{needs a value that has been overwritten}}
  // expected-note @below {{writes there}}
  %b = named.einsum %a, %x {arena.places = [array<i64: 512>]} : (!t, !t) -> !t
}

// -----

!t = !named.tensor<f32[a=64]>

named.program "past_the_end" attributes {arena.bytes = 8192} {
  %x = named.input "x" {sizes = array<i64: 64>, arena.places = [array<i64: 256>]} : !t
  // expected-error @below {{reaches out of the arena}}
  %a = named.einsum %x, %x {arena.places = [array<i64: 8000>]} : (!t, !t) -> !t
}

// -----

!t = !named.tensor<f32[a=64]>

named.program "a_misplaced_view" attributes {arena.bytes = 8192} {
  %x = named.input "x" {sizes = array<i64: 64>, arena.places = [array<i64: 256>]} : !t
  // expected-error @below {{does not lie in its operand}}
  %part = named.slice %x {dim = "a", start = 10, arena.places = [array<i64: 256>]} : (!t) -> !named.tensor<f32[a=4]>
}

// -----

!t = !named.tensor<f32[a=64]>

named.program "an_update_elsewhere" attributes {arena.bytes = 8192} {
  %x = named.input "x" {sizes = array<i64: 64>, arena.places = [array<i64: 256>]} : !t
  %w = named.variable "w" {sizes = array<i64: 64>, arena.places = [array<i64: 512>]} : !t
  %next = named.einsum %x, %x {arena.places = [array<i64: 1024>]} : (!t, !t) -> !t
  // expected-error @below {{looks for a value where it was not written}}
  named.assign %w = %next : !t
}

// -----

!t = !named.tensor<f32[a=64]>

named.program "an_update_too_early" attributes {arena.bytes = 8192} {
  %x = named.input "x" {sizes = array<i64: 64>, arena.places = [array<i64: 256>]} : !t
  %w = named.variable "w" {sizes = array<i64: 64>, arena.places = [array<i64: 512>]} : !t
  // expected-note @below {{writes there}}
  %next = named.einsum %x, %x {arena.places = [array<i64: 512>]} : (!t, !t) -> !t
  // expected-error @below {{needs a value that has been overwritten}}
  %late = named.einsum %w, %x {arena.places = [array<i64: 1024>]} : (!t, !t) -> !t
  named.assign %w = %next : !t
}

// -----

!t = !named.tensor<f32[a=64]>

named.program "an_evaluation_over_the_optimizers_state" attributes {arena.bytes = 8192,
    arena.shared = {"m/w" = array<i64: 512, 256>}} {
  %x = named.input "x" {sizes = array<i64: 64>, arena.places = [array<i64: 256>]} : !t
  // expected-error @below {{overwrites a variable of the training step}}
  %a = named.einsum %x, %x {arena.places = [array<i64: 512>]} : (!t, !t) -> !t
}

// -----

!t = !named.tensor<f32[a=64]>

named.program "a_capture_that_the_first_layer_overwrites" attributes {arena.bytes = 8192} {
  %x = named.input "x" {sizes = array<i64: 64>, arena.places = [array<i64: 256>]} : !t
  %outer = named.einsum %x, %x {arena.places = [array<i64: 512>]} : (!t, !t) -> !t
  %first = loop.copy %x {arena.places = [array<i64: 1024>]} : !t
  // expected-error @below {{needs a value that has been overwritten}}
  %y = named.scan carry(%first) over() {dim = "layers", size = 3, id = 0,
      arena.places = [array<i64: 1024>],
      arena.argument_places = [array<i64: 1024>]} : (!t) -> (!t) {
  ^bb0(%h: !t):
    %a = named.einsum %h, %outer {arena.places = [array<i64: 2048>]} : (!t, !t) -> !t
    // expected-note @below {{writes there}}
    %b = named.einsum %a, %a {arena.places = [array<i64: 512>]} : (!t, !t) -> !t
    %next = loop.copy %b {arena.places = [array<i64: 1024>]} : !t
    named.yield %next : !t
  }
}

// -----

!t = !named.tensor<f32[a=64]>
!stack = !named.tensor<f32[layers=3, a=64]>

named.program "a_temporary_in_the_middle_layers_slot" attributes {arena.bytes = 8192} {
  %x = named.input "x" {sizes = array<i64: 64>, arena.places = [array<i64: 256>]} : !t
  %first = loop.copy %x {arena.places = [array<i64: 512>]} : !t
  %y, %all = named.scan carry(%first) over() {dim = "layers", size = 3, id = 0,
      arena.places = [array<i64: 512>, array<i64: 1024>],
      arena.argument_places = [array<i64: 512>]} : (!t) -> (!t, !stack) {
  ^bb0(%h: !t):
    // expected-note @below {{writes there}}
    %kept = named.einsum %h, %h {arena.places = [array<i64: 1024, 256>]} : (!t, !t) -> !t
    // expected-error @below {{meets another turn of its loop in memory}}
    %a = named.einsum %h, %x {arena.places = [array<i64: 1280>]} : (!t, !t) -> !t
    %next = loop.copy %a {arena.places = [array<i64: 512>]} : !t
    named.yield %next, %kept : !t, !t
  }
}

// -----

!t = !named.tensor<f32[a=64]>
!stack = !named.tensor<f32[layers=3, a=64]>

named.program "two_stacks_a_slot_apart" attributes {arena.bytes = 8192} {
  %x = named.input "x" {sizes = array<i64: 64>, arena.places = [array<i64: 256>]} : !t
  %first = loop.copy %x {arena.places = [array<i64: 512>]} : !t
  %y, %as, %bs = named.scan carry(%first) over() {dim = "layers", size = 3, id = 0,
      arena.places = [array<i64: 512>, array<i64: 1024>, array<i64: 1280>],
      arena.argument_places = [array<i64: 512>]} : (!t) -> (!t, !stack, !stack) {
  ^bb0(%h: !t):
    // expected-note @below {{writes there}}
    %a = named.einsum %h, %h {arena.places = [array<i64: 1024, 256>]} : (!t, !t) -> !t
    // expected-error @below {{meets another turn of its loop in memory}}
    %b = named.einsum %h, %x {arena.places = [array<i64: 1280, 256>]} : (!t, !t) -> !t
    named.yield %h, %a, %b : !t, !t, !t
  }
}

// -----

!t = !named.tensor<f32[a=64]>
!stack = !named.tensor<f32[layers=3, a=64]>
!half = !named.tensor<f32[a=32]>
!halves = !named.tensor<f32[layers=3, a=32]>

// The value alternates between two slots, but the next layer looks in a slot of its own.
named.program "a_gathered_parameter_that_is_carried" attributes {arena.bytes = 8192, mesh = "x:2"} {
  %x = named.input "x" {sizes = array<i64: 64>, arena.places = [array<i64: 256>]} : !t
  %w = named.variable "w" {sizes = array<i64: 3, 64>, arena.places = [array<i64: 512>]} : !halves
  %first = loop.copy %x {arena.places = [array<i64: 1024>]} : !t
  %y, %all = named.scan carry(%first) over(%w) {dim = "layers", size = 3, id = 0,
      arena.places = [array<i64: 1792>, array<i64: 1024>],
      arena.argument_places = [array<i64: 1024, 256>, array<i64: 512, 128>]} : (!t, !halves) -> (!t, !stack) {
  ^bb0(%h: !t, %own: !half):
    %whole = spmd.gather_ahead %own over [0] {arena.places = [array<i64: 1280, 0, 256>]} : (!half) -> !t
    // expected-error @below {{looks for a value where it was not written}}
    named.yield %whole, %h : !t, !t
  }
}

// -----

!t = !named.tensor<f32[a=64]>
!half = !named.tensor<f32[a=32]>
!halves = !named.tensor<f32[layers=3, a=32]>

named.program "a_gather_with_room_for_one_layer" attributes {arena.bytes = 8192, mesh = "x:2"} {
  %x = named.input "x" {sizes = array<i64: 64>, arena.places = [array<i64: 256>]} : !t
  %w = named.variable "w" {sizes = array<i64: 3, 64>, arena.places = [array<i64: 512>]} : !halves
  %first = loop.copy %x {arena.places = [array<i64: 1024>]} : !t
  %y = named.scan carry(%first) over(%w) {dim = "layers", size = 3, id = 0,
      arena.places = [array<i64: 1024>],
      arena.argument_places = [array<i64: 1024>, array<i64: 512, 128>]} : (!t, !halves) -> (!t) {
  ^bb0(%h: !t, %own: !half):
    // expected-error @below {{lacks room of its own for two layers}}
    %whole = spmd.gather_ahead %own over [0] {arena.places = [array<i64: 2048>]} : (!half) -> !t
    named.yield %h : !t
  }
}

// -----

!t = !named.tensor<f32[a=64]>

named.program "a_sum_in_flight_is_overwritten" attributes {arena.bytes = 8192, mesh = "x:2"} {
  %x = named.input "x" {sizes = array<i64: 64>, arena.places = [array<i64: 256>]} : !t
  %a = named.einsum %x, %x {arena.places = [array<i64: 512>]} : (!t, !t) -> !t
  %started = spmd.start_bucket %a over [0] {arena.places = [array<i64: 512>]} : !t
  // expected-note @below {{writes there}}
  %b = named.einsum %x, %x {arena.places = [array<i64: 512>]} : (!t, !t) -> !t
  // expected-error @below {{needs a value that has been overwritten}}
  %sum = spmd.wait %started {arena.places = [array<i64: 512>]} : !t
}

// -----

!t = !named.tensor<f32[a=64]>
!stack = !named.tensor<f32[layers=3, a=64]>

named.program "a_stack_is_read_in_flight" attributes {arena.bytes = 8192, mesh = "x:2"} {
  %x = named.input "x" {sizes = array<i64: 64>, arena.places = [array<i64: 256>]} : !t
  %first = loop.copy %x {arena.places = [array<i64: 512>]} : !t
  %y, %all = named.scan carry(%first) over() {dim = "layers", size = 3, id = 0,
      arena.places = [array<i64: 512>, array<i64: 1024>],
      arena.argument_places = [array<i64: 512>]} : (!t) -> (!t, !stack) {
  ^bb0(%h: !t):
    %a = named.einsum %h, %h {arena.places = [array<i64: 1024, 256>]} : (!t, !t) -> !t
    %started = spmd.start_bucket %a over [0] {arena.places = [array<i64: 1024, 256>]} : !t
    named.yield %h, %started : !t, !t
  }
  // expected-error @below {{reads a sum that is still in flight}}
  %early = loop.copy %all {arena.places = [array<i64: 2048>]} : !stack
}

// -----

!t = !named.tensor<f32[a=64]>

named.program "an_accumulator_elsewhere" attributes {arena.bytes = 8192} {
  %x = named.input "x" {sizes = array<i64: 64>, arena.places = [array<i64: 256>]} : !t
  %zero = loop.copy %x {arena.places = [array<i64: 1024>]} : !t
  %total = spmd.pipeline(%zero) over [] : (!t) -> !t {
  ^bb0(%own: !t):
    spmd.task 0 (%own) by [0 : i32] attributes {arena.argument_places = [array<i64: 1024>]} : !t {
    ^bb0(%old: !t):
      %new = named.einsum %old, %x {arena.places = [array<i64: 2048>]} : (!t, !t) -> !t
      // expected-error @below {{looks for a value where it was not written}}
      spmd.finish %new : !t
    }
  } {microbatches = 2, timetable = [], arena.places = [array<i64: 1024>]}
}

// -----

!t = !named.tensor<f32[a=64]>

named.program "a_capture_that_the_first_microbatch_overwrites" attributes {arena.bytes = 8192} {
  %x = named.input "x" {sizes = array<i64: 64>, arena.places = [array<i64: 256>]} : !t
  %outer = named.einsum %x, %x {arena.places = [array<i64: 512>]} : (!t, !t) -> !t
  %zero = loop.copy %x {arena.places = [array<i64: 1024>]} : !t
  // expected-error @below {{needs a value that has been overwritten}}
  %total = spmd.pipeline(%zero) over [] : (!t) -> !t {
  ^bb0(%own: !t):
    spmd.task 0 (%own) by [0 : i32] attributes {arena.argument_places = [array<i64: 1024>]} : !t {
    ^bb0(%old: !t):
      %a = named.einsum %old, %outer {arena.places = [array<i64: 2048>]} : (!t, !t) -> !t
      // expected-note @below {{writes there}}
      %b = named.einsum %a, %a {arena.places = [array<i64: 512>]} : (!t, !t) -> !t
      %new = loop.copy %b {arena.places = [array<i64: 1024>]} : !t
      spmd.finish %new : !t
    }
  } {microbatches = 2, timetable = [], arena.places = [array<i64: 1024>]}
}

// -----

!t = !named.tensor<f32[a=64]>
!stack = !named.tensor<f32[layers=3, a=64]>

named.program "a_temporary_in_another_microbatchs_slot" attributes {arena.bytes = 8192} {
  %x = named.input "x" {sizes = array<i64: 64>, arena.places = [array<i64: 256>]} : !t
  %slots = spmd.pipeline() over [] : () -> !stack {
  ^bb0(%own: !stack):
    spmd.task 0 (%own) by [5 : i32] attributes {arena.argument_places = [array<i64: 1024, 0, 0, 0, 0, 256>]} : !stack {
    ^bb0(%old: !t):
      // expected-error @below {{meets another turn of its loop in memory}}
      %a = named.einsum %x, %x {arena.places = [array<i64: 1536>]} : (!t, !t) -> !t
      // expected-note @below {{writes there}}
      %new = loop.copy %a {arena.places = [array<i64: 1024, 0, 0, 0, 0, 256>]} : !t
      spmd.finish %new : !t
    }
  } {microbatches = 2, timetable = [], arena.places = [array<i64: 1024>]}
}
