// RUN: meshc-opt %s --verify-collectives --split-input-file --verify-diagnostics

// A turn is its verb (run, send, receive), segment, microbatch, chunk and three slots.
named.program "sound" attributes {mesh = #named.mesh<x=2>} {
  named.function @step {
    spmd.pipeline() over [0] : () -> () {
      spmd.task 0 () by [] { spmd.finish }
      spmd.task 1 () by [] { spmd.finish }
      spmd.task 2 () by [] { spmd.finish }
    } {microbatches = 2, timetable = [
        array<i32: 0,0,0,0,0,0,0, 0,1,0,0,0,0,0, 1,1,0,0,0,0,0>,
        array<i32: 2,1,0,0,0,0,0, 0,1,0,0,0,0,0, 0,2,0,0,0,0,0>]}
  }
}

// -----

named.program "both_send_first" attributes {mesh = #named.mesh<x=2>} {
  named.function @step {
    // expected-error @below {{turn 1 of stage 0 waits for ever}}
    spmd.pipeline() over [0] : () -> () {
      spmd.task 0 () by [] { spmd.finish }
      spmd.task 1 () by [] { spmd.finish }
      spmd.task 2 () by [] { spmd.finish }
    } {microbatches = 2, timetable = [
        array<i32: 0,0,0,0,0,0,0, 1,1,0,0,0,0,0, 2,1,1,0,0,0,0>,
        array<i32: 0,0,1,0,0,0,0, 1,1,1,0,0,0,0, 2,1,0,0,0,0,0>]}
  }
}

// -----

named.program "nobody_sends" attributes {mesh = #named.mesh<x=2>} {
  named.function @step {
    // expected-error @below {{turn 0 of stage 1 waits for ever}}
    spmd.pipeline() over [0] : () -> () {
      spmd.task 0 () by [] { spmd.finish }
      spmd.task 1 () by [] { spmd.finish }
      spmd.task 2 () by [] { spmd.finish }
    } {microbatches = 2, timetable = [
        array<i32: 0,0,0,0,0,0,0>,
        array<i32: 2,1,0,0,0,0,0>]}
  }
}

// -----

named.program "another_microbatch" attributes {mesh = #named.mesh<x=2>} {
  named.function @step {
    // expected-error @below {{meets the transfer of another microbatch}}
    spmd.pipeline() over [0] : () -> () {
      spmd.task 0 () by [] { spmd.finish }
      spmd.task 1 () by [] { spmd.finish }
      spmd.task 2 () by [] { spmd.finish }
    } {microbatches = 2, timetable = [
        array<i32: 0,0,0,0,0,0,0, 1,1,0,0,0,0,0>,
        array<i32: 2,1,1,0,0,0,0>]}
  }
}

// -----

named.program "a_slot_taken_twice" attributes {mesh = #named.mesh<x=2>} {
  named.function @step {
    // expected-error @below {{turn 1 of stage 0 overwrites a buffer in use}}
    spmd.pipeline() over [0] : () -> () {
      spmd.task 0 () by [] { spmd.finish }
      spmd.task 1 () by [] { spmd.finish }
      spmd.task 2 () by [] { spmd.finish }
    } {microbatches = 2, timetable = [
        array<i32: 0,0,0,0,0,0,0, 0,0,1,0,0,0,0>,
        array<i32: 0,0,0,0,0,0,0>]}
  }
}

// -----

named.program "work_before_its_transfer" attributes {mesh = #named.mesh<x=2>} {
  named.function @step {
    // expected-error @below {{turn 0 of stage 1 finds no buffer}}
    spmd.pipeline() over [0] : () -> () {
      spmd.task 0 () by [] { spmd.finish }
      spmd.task 1 () by [] { spmd.finish }
      spmd.task 2 () by [] { spmd.finish }
    } {microbatches = 2, timetable = [
        array<i32: 0,0,0,0,0,0,0, 1,1,0,0,0,0,0>,
        array<i32: 0,1,0,0,0,0,0, 2,1,0,0,0,0,0>]}
  }
}

// -----

!t = !named.tensor<f32[]>

named.program "a_collective_across_stages" attributes {mesh = #named.mesh<x=2>} {
  named.function @step {
    %x = named.constant 1.0 : !t
    spmd.pipeline() over [0] : () -> () {
      spmd.task 0 () by [] {
        // expected-error @below {{spans stages, which reach it at different times or never}}
        %sum = spmd.all_reduce sum %x over [0] : (!t) -> !t
        spmd.finish
      }
    } {microbatches = 1, timetable = [array<i32>, array<i32>]}
  }
}

// -----

!t = !named.tensor<f32[]>
!slots = !named.tensor<f32[slot=2]>

named.program "two_microbatches_keep_in_one_slot" attributes {mesh = #named.mesh<x=2>} {
  named.function @step {
    // expected-error @below {{turn 1 of stage 0 overwrites kept activations}}
    %kept = spmd.pipeline() over [0] : () -> !slots {
    ^bb0(%slots: !slots):
      spmd.task 0 (%slots) by [3 : i32] : !slots {
      ^bb0(%slot: !t):
        spmd.finish %slot : !t
      }
    } {microbatches = 2, timetable = [array<i32: 0,0,0,0,1,0,0, 0,0,1,0,1,0,0>, array<i32>]}
  }
}

// -----

!t = !named.tensor<f32[]>
!slots = !named.tensor<f32[slot=2]>

named.program "a_slot_too_many" attributes {mesh = #named.mesh<x=2>} {
  named.function @step {
    // expected-error @below {{turn 1 of stage 0 picks a part that its tensor lacks}}
    %kept = spmd.pipeline() over [0] : () -> !slots {
    ^bb0(%slots: !slots):
      spmd.task 0 (%slots) by [3 : i32] : !slots {
      ^bb0(%slot: !t):
        spmd.finish %slot : !t
      }
    } {microbatches = 2, timetable = [array<i32: 0,0,0,0,1,0,0, 0,0,1,0,2,0,0>, array<i32>]}
  }
}

// -----

named.program "one_stash_for_two_microbatches" attributes {mesh = #named.mesh<x=2>} {
  named.function @step {
    // expected-error @below {{turn 1 of stage 0 comes between the portions of a run}}
    spmd.pipeline() over [0] : () -> () {
      spmd.task 0 inputs () by [] { spmd.finish }
    } {microbatches = 2, timetable = [array<i32: 3,0,0,0,0,0,0, 3,0,1,0,0,0,0>, array<i32>]}
  }
}
