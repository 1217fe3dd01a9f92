// RUN: meshc-opt %s --gather-by-layer | FileCheck %s

!row = !named.tensor<f32[a=8]>
!shards = !named.tensor<f32[layers=3, a=4]>
!stack = !named.tensor<f32[layers=3, a=8]>

// The second stack is also read whole.
// CHECK-LABEL: "only_what_scans_alone_read"
// CHECK: %[[V:.*]] = spmd.all_gather
// CHECK-NEXT: %[[W:.*]], %[[TOKEN:.*]] = spmd.start all_gather %{{.*}} over [0] {by_layer}
// CHECK-NEXT: named.scan layers carry(%{{.*}}) over(%[[W]], %[[V]])
// CHECK-NEXT: ^bb0(%{{.*}}: {{.*}}, %[[ROOM:.*]]: {{.*}}, %{{.*}}: {{.*}})
// CHECK-NEXT: %[[OWN:.*]] = spmd.wait %[[TOKEN]] for %[[ROOM]]
// CHECK-NEXT: named.mul %{{.*}}, %[[OWN]]
named.program "only_what_scans_alone_read" attributes {
    mesh = #named.mesh<x=2>, zero = 1, target = #named.target<overlap_percent = 8>} {
  named.variable trained @"w.{}" {sizes = array<i64: 3, 8>, stacked} : !shards
  named.variable trained @"v.{}" {sizes = array<i64: 3, 8>, stacked} : !shards
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 8>} : !row
    %own_w = named.read @"w.{}" : !shards
    %own_v = named.read @"v.{}" : !shards
    %w = spmd.all_gather %own_w over [0] {dim = "a"} : (!shards) -> !stack
    %v = spmd.all_gather %own_v over [0] {dim = "a"} : (!shards) -> !stack
    %y = named.scan layers carry(%x) over(%w, %v) {dim = "layers", size = 3, id = 0} : (!row, !stack, !stack) -> !row {
    ^bb0(%h: !row, %weight: !row, %bias: !row):
      %product = named.mul %h, %weight : (!row, !row) -> !row
      %next = named.add %product, %bias : (!row, !row) -> !row
      named.yield %next : !row
    }
    %sum = named.add %v, %y : (!stack, !row) -> !stack
    named.output loss %sum : !stack
  }
}
