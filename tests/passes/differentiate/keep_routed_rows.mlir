// RUN: meshc-opt %s --keep-routed-rows | FileCheck %s

!ids = !named.tensor<i32[batch=4]>
!thin = !named.tensor<f32[batch=4, d=2]>
!wide = !named.tensor<f32[batch=4, h=3]>
!table = !named.tensor<f32[e=2, d=2, h=3]>
!scalar = !named.tensor<f32[]>
named.program "experts" {
  named.function @step {
    %ids = named.input "ids" {sizes = array<i64: 4>} : !ids
    %other = named.input "other" {sizes = array<i64: 4>} : !ids
    %x = named.input "x" {sizes = array<i64: 4, 2>} : !thin
    %scale = named.input "scale" {sizes = array<i64: 4, 3>} : !wide
    %w = named.input "w" {sizes = array<i64: 2, 2, 3>} : !table

    // CHECK: named.routed_product {{.*}} {dim = "e", keeps_result}
    // CHECK: named.routed_product {{.*}} {dim = "e", keeps_cotangent}
    %a = named.routed_product %x, %w, %ids {dim = "e"} : (!thin, !table, !ids) -> !wide
    %square = named.mul %a, %a : (!wide, !wide) -> !wide
    %y = named.routed_product %square, %w, %ids {dim = "e"} : (!wide, !table, !ids) -> !thin

    // The scale's cotangent needs all rows, and so do other ids.
    // CHECK-NOT: keeps
    %b = named.routed_product %y, %w, %other {dim = "e"} : (!thin, !table, !ids) -> !wide
    %scaled = named.mul %b, %scale : (!wide, !wide) -> !wide
    %z = named.routed_product %scaled, %w, %other {dim = "e"} : (!wide, !table, !ids) -> !thin
    %mean = named.mean %z : (!thin) -> !scalar
    named.output loss %mean : !scalar
  }
}
