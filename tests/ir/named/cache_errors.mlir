// RUN: meshc-opt %s --split-input-file --verify-diagnostics

!cache = !named.tensor<f32[batch=2, beam=1, keys=8]>
!entries = !named.tensor<i32[batch=2, token=3]>

named.program "p" {
  named.function @decode {
    %cache = named.input "cache" {sizes = array<i64: 2, 1, 8>} : !cache
    %entries = named.input "entries" {sizes = array<i64: 2, 3>} : !entries
    // expected-error @below {{needs an entry of its cache for each token}}
    %written = named.cache_write %cache, %cache, %entries
        {dim = "keys", row_rank = 1, operandSegmentSizes = array<i32: 1, 1, 1, 0, 0>}
        : (!cache, !cache, !entries) -> !named.tensor<!named.token[]>
  }
}

// -----

!cache = !named.tensor<f32[batch=2, beam=1, keys=8]>
!entries = !named.tensor<i32[batch=2, token=3]>

named.program "p" {
  named.function @decode {
    %cache = named.input "cache" {sizes = array<i64: 2, 1, 8>} : !cache
    %entries = named.input "entries" {sizes = array<i64: 2, 3>} : !entries
    // expected-error @below {{needs to give an entry of its cache}}
    %read = named.cache_read %cache, %entries
        {dim = "beam", row_rank = 1, operandSegmentSizes = array<i32: 1, 1, 0, 0, 0>}
        : (!cache, !entries) -> !named.tensor<f32[batch=2, token=3]>
  }
}
