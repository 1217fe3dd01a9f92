// RUN: meshc-opt %s --split-input-file --verify-diagnostics

named.program "two_tasks_without_stages" {
  named.function @step {
    // expected-error @below {{needs either axes and a timetable, or one task}}
    spmd.pipeline() over [] : () -> () {
      spmd.task 0 () by [] { spmd.finish }
      spmd.task 1 () by [] { spmd.finish }
    } {microbatches = 2, timetable = []}
  }
}

// -----

!t = !named.tensor<f32[a=2]>

named.program "a_whole_tensor_for_a_part" {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 2>} : !t
    spmd.pipeline() over [] : () -> () {
      // expected-error @below {{needs each argument to be a part of its tensor}}
      spmd.task 0 (%x) by [1 : i32] : !t {
      ^bb0(%part: !t):
        spmd.finish
      }
    } {microbatches = 2, timetable = []}
  }
}

// -----

!t = !named.tensor<f32[a=2]>

named.program "a_write_to_the_outside" {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 2>} : !t
    spmd.pipeline() over [] : () -> () {
      // expected-error @below {{may overwrite only the pipeline's own tensors}}
      spmd.task 0 (%x) by [0 : i32] : !t {
      ^bb0(%part: !t):
        spmd.finish %part : !t
      }
    } {microbatches = 2, timetable = []}
  }
}
