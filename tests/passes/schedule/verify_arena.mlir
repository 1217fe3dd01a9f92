// RUN: meshc-opt %s --verify-arena --split-input-file --verify-diagnostics

// Each !t takes 256 bytes.
!t = !named.tensor<f32[a=64]>
!stack = !named.tensor<f32[layers=3, a=64]>

// Each layer reads its own slot and writes the next, and a temporary's memory is used again.
named.program "sound" {
  named.function @step attributes {arena_bytes = 8192} {
    %x = named.input "x" {sizes = array<i64: 64>, arena.places = [affine_map<() -> (256)>]} : !t
    %first = loop.copy %x {arena.places = [affine_map<() -> (1024)>]} : !t
    %y, %all = named.scan layers carry(%first) over() {dim = "layers", size = 3, id = 0,
        arena.places = [affine_map<() -> (1792)>, affine_map<() -> (1024)>],
        arena.argument_places = [affine_map<(d0) -> (d0 * 256 + 1024)>]} : (!t) -> (!t, !stack) {
    ^bb0(%h: !t):
      %t = named.einsum %h, %x {arena.places = [affine_map<() -> (512)>]} : (!t, !t) -> !t
      %next = named.einsum %t, %h {arena.places = [affine_map<(d0) -> (d0 * 256 + 1280)>]} : (!t, !t) -> !t
      named.yield %next, %h : !t, !t
    }
    %z = named.einsum %y, %y {arena.places = [affine_map<() -> (512)>]} : (!t, !t) -> !t
    named.output loss %z : !t
    named.output loss %all : !stack
  }
}

// -----

!t = !named.tensor<f32[a=64]>

named.program "two_live_values_overlap" {
  named.function @step attributes {arena_bytes = 8192} {
    %x = named.input "x" {sizes = array<i64: 64>, arena.places = [affine_map<() -> (256)>]} : !t
    %a = named.einsum %x, %x {arena.places = [affine_map<() -> (512)>]} : (!t, !t) -> !t
    // expected-note @below {{writes there}}
    %b = named.einsum %x, %x {arena.places = [affine_map<() -> (764)>]} : (!t, !t) -> !t
    // expected-error @below {{needs a value that has been overwritten}}
    %c = named.einsum %a, %b {arena.places = [affine_map<() -> (2048)>]} : (!t, !t) -> !t
  }
}

// -----

!t = !named.tensor<f32[a=64]>

named.program "a_product_in_place" {
  named.function @step attributes {arena_bytes = 8192} {
    %x = named.input "x" {sizes = array<i64: 64>, arena.places = [affine_map<() -> (256)>]} : !t
    %a = named.einsum %x, %x {arena.places = [affine_map<() -> (512)>]} : (!t, !t) -> !t
    // expected-error @below {{needs a value that has been overwritten}}
    // expected-note @below {{writes there}}
    %b = named.einsum %a, %x {arena.places = [affine_map<() -> (512)>]} : (!t, !t) -> !t
  }
}

// -----

!t = !named.tensor<f32[a=64]>

named.program "past_the_end" {
  named.function @step attributes {arena_bytes = 8192} {
    %x = named.input "x" {sizes = array<i64: 64>, arena.places = [affine_map<() -> (256)>]} : !t
    // expected-error @below {{reaches out of the arena}}
    %a = named.einsum %x, %x {arena.places = [affine_map<() -> (8000)>]} : (!t, !t) -> !t
  }
}

// -----

!t = !named.tensor<f32[a=64]>

named.program "a_misplaced_view" {
  named.function @step attributes {arena_bytes = 8192} {
    %x = named.input "x" {sizes = array<i64: 64>, arena.places = [affine_map<() -> (256)>]} : !t
    // expected-error @below {{does not lie in its operand}}
    %part = named.slice %x {dim = "a", start = 10, arena.places = [affine_map<() -> (256)>]} : (!t) -> !named.tensor<f32[a=4]>
  }
}

// -----

!t = !named.tensor<f32[a=64]>

named.program "an_update_elsewhere" {
  named.variable trained @w {sizes = array<i64: 64>, offset = 512} : !t
  named.function @step attributes {arena_bytes = 8192} {
    %x = named.input "x" {sizes = array<i64: 64>, arena.places = [affine_map<() -> (256)>]} : !t
    %w = named.read @w {arena.places = [affine_map<() -> (512)>]} : !t
    %next = named.einsum %x, %x {arena.places = [affine_map<() -> (1024)>]} : (!t, !t) -> !t
    // expected-error @below {{looks for a value where it was not written}}
    named.assign %w = %next : !t
  }
}

// -----

!t = !named.tensor<f32[a=64]>

named.program "an_update_too_early" {
  named.variable trained @w {sizes = array<i64: 64>, offset = 512} : !t
  named.function @step attributes {arena_bytes = 8192} {
    %x = named.input "x" {sizes = array<i64: 64>, arena.places = [affine_map<() -> (256)>]} : !t
    %w = named.read @w {arena.places = [affine_map<() -> (512)>]} : !t
    // expected-note @below {{writes there}}
    %next = named.einsum %x, %x {arena.places = [affine_map<() -> (512)>]} : (!t, !t) -> !t
    // expected-error @below {{needs a value that has been overwritten}}
    %late = named.einsum %w, %x {arena.places = [affine_map<() -> (1024)>]} : (!t, !t) -> !t
    named.assign %w = %next : !t
  }
}

// -----

!t = !named.tensor<f32[a=64]>

named.program "a_function_over_a_variable_that_it_does_not_read" {
  // expected-error @below {{must outlive the call, but is overwritten}}
  named.variable trained @w {sizes = array<i64: 64>, offset = 512} : !t
  named.function @evaluate attributes {arena_bytes = 8192} {
    %x = named.input "x" {sizes = array<i64: 64>, arena.places = [affine_map<() -> (256)>]} : !t
    // expected-note @below {{writes there}}
    %a = named.einsum %x, %x {arena.places = [affine_map<() -> (512)>]} : (!t, !t) -> !t
  }
}

// -----

!t = !named.tensor<f32[a=64]>

named.program "a_function_over_an_earlier_ones_input" {
  named.function @step attributes {arena_bytes = 8192} {
    // expected-error @below {{must outlive the call, but is overwritten}}
    %x = named.input "x" {sizes = array<i64: 64>, arena.places = [affine_map<() -> (512)>]} : !t
  }
  named.function @evaluate attributes {arena_bytes = 8192} {
    %x = named.input "x" {sizes = array<i64: 64>, arena.places = [affine_map<() -> (256)>]} : !t
    // expected-note @below {{writes there}}
    %a = named.einsum %x, %x {arena.places = [affine_map<() -> (512)>]} : (!t, !t) -> !t
  }
}

// -----

!t = !named.tensor<f32[a=64]>

named.program "a_capture_that_the_first_layer_overwrites" {
  named.function @step attributes {arena_bytes = 8192} {
    %x = named.input "x" {sizes = array<i64: 64>, arena.places = [affine_map<() -> (256)>]} : !t
    %outer = named.einsum %x, %x {arena.places = [affine_map<() -> (512)>]} : (!t, !t) -> !t
    %first = loop.copy %x {arena.places = [affine_map<() -> (1024)>]} : !t
    // expected-error @below {{needs a value that has been overwritten}}
    %y = named.scan layers carry(%first) over() {dim = "layers", size = 3, id = 0,
        arena.places = [affine_map<() -> (1024)>],
        arena.argument_places = [affine_map<() -> (1024)>]} : (!t) -> (!t) {
    ^bb0(%h: !t):
      %a = named.einsum %h, %outer {arena.places = [affine_map<() -> (2048)>]} : (!t, !t) -> !t
      // expected-note @below {{writes there}}
      %b = named.einsum %a, %a {arena.places = [affine_map<() -> (512)>]} : (!t, !t) -> !t
      %next = loop.copy %b {arena.places = [affine_map<() -> (1024)>]} : !t
      named.yield %next : !t
    }
  }
}

// -----

!t = !named.tensor<f32[a=64]>
!stack = !named.tensor<f32[layers=3, a=64]>

named.program "a_temporary_in_the_middle_layers_slot" {
  named.function @step attributes {arena_bytes = 8192} {
    %x = named.input "x" {sizes = array<i64: 64>, arena.places = [affine_map<() -> (256)>]} : !t
    %first = loop.copy %x {arena.places = [affine_map<() -> (512)>]} : !t
    %y, %all = named.scan layers carry(%first) over() {dim = "layers", size = 3, id = 0,
        arena.places = [affine_map<() -> (512)>, affine_map<() -> (1024)>],
        arena.argument_places = [affine_map<() -> (512)>]} : (!t) -> (!t, !stack) {
    ^bb0(%h: !t):
      // expected-note @below {{writes there}}
      %kept = named.einsum %h, %h {arena.places = [affine_map<(d0) -> (d0 * 256 + 1024)>]} : (!t, !t) -> !t
      // expected-error @below {{meets another turn of its loop in memory}}
      %a = named.einsum %h, %x {arena.places = [affine_map<() -> (1280)>]} : (!t, !t) -> !t
      %next = loop.copy %a {arena.places = [affine_map<() -> (512)>]} : !t
      named.yield %next, %kept : !t, !t
    }
  }
}

// -----

!t = !named.tensor<f32[a=64]>
!stack = !named.tensor<f32[layers=3, a=64]>

named.program "two_stacks_a_slot_apart" {
  named.function @step attributes {arena_bytes = 8192} {
    %x = named.input "x" {sizes = array<i64: 64>, arena.places = [affine_map<() -> (256)>]} : !t
    %first = loop.copy %x {arena.places = [affine_map<() -> (512)>]} : !t
    %y, %as, %bs = named.scan layers carry(%first) over() {dim = "layers", size = 3, id = 0,
        arena.places = [affine_map<() -> (512)>, affine_map<() -> (1024)>, affine_map<() -> (1280)>],
        arena.argument_places = [affine_map<() -> (512)>]} : (!t) -> (!t, !stack, !stack) {
    ^bb0(%h: !t):
      // expected-note @below {{writes there}}
      %a = named.einsum %h, %h {arena.places = [affine_map<(d0) -> (d0 * 256 + 1024)>]} : (!t, !t) -> !t
      // expected-error @below {{meets another turn of its loop in memory}}
      %b = named.einsum %h, %x {arena.places = [affine_map<(d0) -> (d0 * 256 + 1280)>]} : (!t, !t) -> !t
      named.yield %h, %a, %b : !t, !t, !t
    }
  }
}

// -----

!t = !named.tensor<f32[a=64]>
!token = !named.tensor<!named.token[]>
!stack = !named.tensor<f32[layers=3, a=64]>
!half = !named.tensor<f32[a=32]>
!halves = !named.tensor<f32[layers=3, a=32]>

// The value alternates between two slots, but the next layer looks in a slot of its own.
named.program "a_gathered_parameter_that_is_carried" attributes {mesh = #named.mesh<x=2>} {
  named.variable trained @w {sizes = array<i64: 3, 64>, offset = 512} : !halves
  named.function @step attributes {arena_bytes = 8192} {
    %x = named.input "x" {sizes = array<i64: 64>, arena.places = [affine_map<() -> (256)>]} : !t
    %w = named.read @w {arena.places = [affine_map<() -> (512)>]} : !halves
    %first = loop.copy %x {arena.places = [affine_map<() -> (1024)>]} : !t
    %y, %all = named.scan layers carry(%first) over(%w) {dim = "layers", size = 3, id = 0,
        arena.places = [affine_map<() -> (1792)>, affine_map<() -> (1024)>],
        arena.argument_places = [affine_map<(d0) -> (d0 * 256 + 1024)>, affine_map<(d0) -> (d0 * 128 + 512)>]} : (!t, !halves) -> (!t, !stack) {
    ^bb0(%h: !t, %own: !half):
      %room, %t = spmd.start all_gather %own over [0] {ahead, arena.places = [affine_map<(d0) -> ((d0 mod 2) * 256 + 1280)>, affine_map<() -> (0)>]} : (!half) -> !t, !token
      %whole = spmd.wait %t for %room {arena.places = [affine_map<(d0) -> ((d0 mod 2) * 256 + 1280)>]} : !token for !t
      // expected-error @below {{looks for a value where it was not written}}
      named.yield %whole, %h : !t, !t
    }
  }
}

// -----

!t = !named.tensor<f32[a=64]>
!token = !named.tensor<!named.token[]>
!half = !named.tensor<f32[a=32]>
!halves = !named.tensor<f32[layers=3, a=32]>

named.program "a_gather_with_room_for_one_layer" attributes {mesh = #named.mesh<x=2>} {
  named.variable trained @w {sizes = array<i64: 3, 64>, offset = 512} : !halves
  named.function @step attributes {arena_bytes = 8192} {
    %x = named.input "x" {sizes = array<i64: 64>, arena.places = [affine_map<() -> (256)>]} : !t
    %w = named.read @w {arena.places = [affine_map<() -> (512)>]} : !halves
    %first = loop.copy %x {arena.places = [affine_map<() -> (1024)>]} : !t
    %y = named.scan layers carry(%first) over(%w) {dim = "layers", size = 3, id = 0,
        arena.places = [affine_map<() -> (1024)>],
        arena.argument_places = [affine_map<() -> (1024)>, affine_map<(d0) -> (d0 * 128 + 512)>]} : (!t, !halves) -> (!t) {
    ^bb0(%h: !t, %own: !half):
      // expected-error @below {{lacks room of its own for two layers}}
      %room, %t = spmd.start all_gather %own over [0] {ahead, arena.places = [affine_map<() -> (2048)>, affine_map<() -> (0)>]} : (!half) -> !t, !token
      %whole = spmd.wait %t for %room {arena.places = [affine_map<() -> (2048)>]} : !token for !t
      named.yield %h : !t
    }
  }
}

// -----

!t = !named.tensor<f32[a=64]>
!token = !named.tensor<!named.token[]>

named.program "a_sum_in_flight_is_overwritten" attributes {mesh = #named.mesh<x=2>} {
  named.function @step attributes {arena_bytes = 8192} {
    %x = named.input "x" {sizes = array<i64: 64>, arena.places = [affine_map<() -> (256)>]} : !t
    %a = named.einsum %x, %x {arena.places = [affine_map<() -> (512)>]} : (!t, !t) -> !t
    %started, %t = spmd.start all_reduce %a over [0] {bucket, arena.places = [affine_map<() -> (512)>, affine_map<() -> (0)>]} : (!t) -> !t, !token
    // expected-note @below {{writes there}}
    %b = named.einsum %x, %x {arena.places = [affine_map<() -> (512)>]} : (!t, !t) -> !t
    // expected-error @below {{needs a value that has been overwritten}}
    %sum = spmd.wait %t for %started {arena.places = [affine_map<() -> (512)>]} : !token for !t
  }
}

// -----

!t = !named.tensor<f32[a=64]>
!token = !named.tensor<!named.token[]>

named.program "what_is_being_sent_is_overwritten" attributes {mesh = #named.mesh<x=2>} {
  named.function @step attributes {arena_bytes = 8192} {
    %x = named.input "x" {sizes = array<i64: 64>, arena.places = [affine_map<() -> (256)>]} : !t
    %a = named.einsum %x, %x {arena.places = [affine_map<() -> (512)>]} : (!t, !t) -> !t
    // expected-error @below {{needs a value that has been overwritten}}
    %started, %t = spmd.start all_reduce %a over [0] {arena.places = [affine_map<() -> (1024)>, affine_map<() -> (0)>]} : (!t) -> !t, !token
    // expected-note @below {{writes there}}
    %b = named.einsum %x, %x {arena.places = [affine_map<() -> (512)>]} : (!t, !t) -> !t
    %sum = spmd.wait %t for %started {arena.places = [affine_map<() -> (1024)>]} : !token for !t
  }
}

// -----

!t = !named.tensor<f32[a=64]>

named.program "an_accumulator_elsewhere" {
  named.function @step attributes {arena_bytes = 8192} {
    %x = named.input "x" {sizes = array<i64: 64>, arena.places = [affine_map<() -> (256)>]} : !t
    %zero = loop.copy %x {arena.places = [affine_map<() -> (1024)>]} : !t
    %total = spmd.pipeline(%zero) over [] : (!t) -> !t {
    ^bb0(%own: !t):
      spmd.task 0 (%own) by [0 : i32] attributes {arena.argument_places = [affine_map<() -> (1024)>]} : !t {
      ^bb0(%old: !t):
        %new = named.einsum %old, %x {arena.places = [affine_map<() -> (2048)>]} : (!t, !t) -> !t
        // expected-error @below {{looks for a value where it was not written}}
        spmd.finish %new : !t
      }
    } {microbatches = 2, timetable = [], arena.places = [affine_map<() -> (1024)>]}
  }
}

// -----

!t = !named.tensor<f32[a=64]>

named.program "a_capture_that_the_first_microbatch_overwrites" {
  named.function @step attributes {arena_bytes = 8192} {
    %x = named.input "x" {sizes = array<i64: 64>, arena.places = [affine_map<() -> (256)>]} : !t
    %outer = named.einsum %x, %x {arena.places = [affine_map<() -> (512)>]} : (!t, !t) -> !t
    %zero = loop.copy %x {arena.places = [affine_map<() -> (1024)>]} : !t
    // expected-error @below {{needs a value that has been overwritten}}
    %total = spmd.pipeline(%zero) over [] : (!t) -> !t {
    ^bb0(%own: !t):
      spmd.task 0 (%own) by [0 : i32] attributes {arena.argument_places = [affine_map<() -> (1024)>]} : !t {
      ^bb0(%old: !t):
        %a = named.einsum %old, %outer {arena.places = [affine_map<() -> (2048)>]} : (!t, !t) -> !t
        // expected-note @below {{writes there}}
        %b = named.einsum %a, %a {arena.places = [affine_map<() -> (512)>]} : (!t, !t) -> !t
        %new = loop.copy %b {arena.places = [affine_map<() -> (1024)>]} : !t
        spmd.finish %new : !t
      }
    } {microbatches = 2, timetable = [], arena.places = [affine_map<() -> (1024)>]}
  }
}

// -----

!t = !named.tensor<f32[a=64]>
!stack = !named.tensor<f32[layers=3, a=64]>

named.program "a_temporary_in_another_microbatchs_slot" {
  named.function @step attributes {arena_bytes = 8192} {
    %x = named.input "x" {sizes = array<i64: 64>, arena.places = [affine_map<() -> (256)>]} : !t
    %slots = spmd.pipeline() over [] : () -> !stack {
    ^bb0(%own: !stack):
      spmd.task 0 (%own) by [3 : i32] attributes {arena.argument_places = [affine_map<(d0, d1, d2) -> (d2 * 256 + 1024)>]} : !stack {
      ^bb0(%old: !t):
        // expected-error @below {{meets another turn of its loop in memory}}
        %a = named.einsum %x, %x {arena.places = [affine_map<() -> (1536)>]} : (!t, !t) -> !t
        // expected-note @below {{writes there}}
        %new = loop.copy %a {arena.places = [affine_map<(d0, d1, d2) -> (d2 * 256 + 1024)>]} : !t
        spmd.finish %new : !t
      }
    } {microbatches = 2, timetable = [], arena.places = [affine_map<() -> (1024)>]}
  }
}

// -----

!t = !named.tensor<f32[a=64]>
!row = !named.tensor<f32[time=2, a=64]>
!all = !named.tensor<f32[layers=3, time=2, a=64]>

named.program "a_temporary_in_a_later_layers_inner_slot" {
  named.function @step attributes {arena_bytes = 8192} {
    %x = named.input "x" {sizes = array<i64: 64>, arena.places = [affine_map<() -> (256)>]} : !t
    %all = named.scan layers carry() over() {dim = "layers", size = 3, id = 0, arena.places = [affine_map<() -> (1024)>]} : () -> !all {
      %row = named.scan time carry() over() {dim = "time", size = 2, id = 1, arena.places = [affine_map<(d0) -> (d0 * 512 + 1024)>]} : () -> !row {
        // expected-error @below {{meets another turn of its loop in memory}}
        %a = named.einsum %x, %x {arena.places = [affine_map<() -> (1792)>]} : (!t, !t) -> !t
        // expected-note @below {{writes there}}
        %b = named.einsum %a, %a {arena.places = [affine_map<(d0, d1) -> (d0 * 512 + d1 * 256 + 1024)>]} : (!t, !t) -> !t
        named.yield %b : !t
      }
      named.yield %row : !row
    }
  }
}
