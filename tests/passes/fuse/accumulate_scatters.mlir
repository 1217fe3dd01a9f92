// RUN: meshc-opt %s --accumulate-scatters --canonicalize | FileCheck %s

!updates = !named.tensor<f32[tokens=4]>
!ids = !named.tensor<i32[tokens=4]>
!table = !named.tensor<f32[vocab=8]>

// CHECK-LABEL: "into_the_addend"
// CHECK: %[[OTHER:.*]] = named.input "other"
// CHECK-NEXT: %[[SUM:.*]] = named.scatter %{{.*}}, %{{.*}}, %[[OTHER]]
// CHECK-NEXT: named.output gradient %[[SUM]]
named.program "into_the_addend" {
  named.function @step {
    %updates = named.input "updates" {sizes = array<i64: 4>} : !updates
    %ids = named.input "ids" {sizes = array<i64: 4>} : !ids
    %other = named.input "other" {sizes = array<i64: 8>} : !table
    %scattered = named.scatter %updates, %ids {dim = "vocab"} : (!updates, !ids) -> !table
    %sum = named.add %other, %scattered : (!table, !table) -> !table
    named.output gradient %sum : !table
  }
}

// CHECK-LABEL: "not_if_it_is_read_alone"
// CHECK: %[[SCATTERED:.*]] = named.scatter %{{[0-9]+}}, %{{[0-9]+}} {dim
// CHECK-NEXT: named.add %{{.*}}, %[[SCATTERED]]
named.program "not_if_it_is_read_alone" {
  named.function @step {
    %updates = named.input "updates" {sizes = array<i64: 4>} : !updates
    %ids = named.input "ids" {sizes = array<i64: 4>} : !ids
    %other = named.input "other" {sizes = array<i64: 8>} : !table
    %scattered = named.scatter %updates, %ids {dim = "vocab"} : (!updates, !ids) -> !table
    %sum = named.add %other, %scattered : (!table, !table) -> !table
    named.output gradient %sum : !table
    named.output gradient %scattered : !table
  }
}
