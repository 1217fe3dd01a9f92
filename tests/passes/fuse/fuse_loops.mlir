// RUN: meshc-opt %s --split-input-file --fuse-loops \
// RUN:   | FileCheck %s --implicit-check-not=loop.kernel --implicit-check-not=loop.launch \
// RUN:       --implicit-check-not=loop.store

!t = !named.tensor<f32[a=4, b=8]>
!b = !named.tensor<f32[b=8]>

// A chain is one kernel, which stores only its end.
// CHECK-LABEL: named.program "chain"
// CHECK: loop.kernel @[[KERNEL:.*]] rows [4, 8] columns []
// CHECK-DAG: loop.load {{.*}} by [8, 1]
// CHECK-DAG: loop.load {{.*}} by [1]
// CHECK: arith.addf
// CHECK: math.tanh
// CHECK: loop.store
// CHECK: named.function
// CHECK: loop.launch @[[KERNEL]](
named.program "chain" {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 4, 8>} : !t
    %bias = named.input "bias" {sizes = array<i64: 8>} : !b
    %sum = named.add %x, %bias : (!t, !b) -> !t
    %y = named.tanh %sum : !t
    named.output loss %y : !t
  }
}

// -----

!t = !named.tensor<f32[a=4, b=8]>
!a = !named.tensor<f32[a=4]>

// A softmax is three sweeps over one row, and neither its maximum nor its sum reaches memory.
// CHECK-LABEL: named.program "softmax"
// CHECK: loop.kernel @{{.*}} rows [4] columns [8] {{.*}}column_lanes
// CHECK-COUNT-3: loop.sweep
// CHECK: loop.store
// CHECK: named.function
// CHECK: loop.launch
named.program "softmax" {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 4, 8>} : !t
    %peak = named.reduce max %x : (!t) -> !a
    %shifted = named.sub %x, %peak : (!t, !a) -> !t
    %weights = named.exp %shifted : !t
    %total = named.reduce sum %weights : (!t) -> !a
    %y = named.div %weights, %total : (!t, !a) -> !t
    named.output loss %y : !t
  }
}

// -----

!t = !named.tensor<f32[a=4]>

// A collective parts two kernels. The exponential reads no more than it would store, so both hold it.
// CHECK-LABEL: named.program "computed_again"
// CHECK: loop.kernel
// CHECK: math.exp
// CHECK: loop.store
// CHECK: loop.kernel
// CHECK: math.exp
// CHECK: loop.store
// CHECK: named.function
// CHECK: loop.launch
// CHECK-NEXT: spmd.all_reduce
// CHECK-NEXT: loop.launch
named.program "computed_again" attributes {mesh = #named.mesh<x=2>} {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 4>} : !t
    %e = named.exp %x : !t
    %partial = named.neg %e : !t
    %sum = spmd.all_reduce sum %partial over [0] : (!t) -> !t
    %y = named.div %e, %sum : (!t, !t) -> !t
    named.output loss %y : !t
  }
}

// -----

!t = !named.tensor<f32[a=4]>

// The product would read two tensors again, so the first kernel stores it.
// CHECK-LABEL: named.program "stored"
// CHECK: loop.kernel
// CHECK: arith.mulf
// CHECK-COUNT-2: loop.store
// CHECK: loop.kernel
// CHECK-NOT: arith.mulf
// CHECK: loop.store
// CHECK: named.function
// CHECK-COUNT-2: loop.launch
named.program "stored" attributes {mesh = #named.mesh<x=2>} {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 4>} : !t
    %w = named.input "w" {sizes = array<i64: 4>} : !t
    %product = named.mul %x, %w : (!t, !t) -> !t
    %partial = named.neg %product : !t
    %sum = spmd.all_reduce sum %partial over [0] : (!t) -> !t
    %y = named.div %product, %sum : (!t, !t) -> !t
    named.output loss %y : !t
  }
}

// -----

!key = !named.tensor<i64[]>
!row = !named.tensor<f32[b=8]>
!t = !named.tensor<f32[a=16, b=8]>

// A draw that every row reads is made once.
// CHECK-LABEL: named.program "drawn"
// CHECK: loop.kernel {{.*}} rows [8]
// CHECK: loop.random
// CHECK: loop.store
// CHECK: loop.kernel {{.*}} rows [16, 8]
// CHECK-NOT: loop.random
// CHECK: loop.store
// CHECK-COUNT-2: loop.launch
named.program "drawn" {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 16, 8>} : !t
    %key = named.scalar "random_key" : !key
    %i = named.iota : !named.tensor<i32[b=8]>
    %drawn = named.random %key, %i {id = 0 : i64} : (!key, !named.tensor<i32[b=8]>) -> !row
    %y = named.add %x, %drawn : (!t, !row) -> !t
    named.output loss %y : !t
  }
}
