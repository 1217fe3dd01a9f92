// Each collective that the output holds has a line here.
// RUN: meshc-opt %s --split-input-file --verify-diagnostics --partition \
// RUN:   | FileCheck %s --implicit-check-not='spmd.{{all|reduce|permute|own}}'

!ab = !named.tensor<f32[a=4, b=8]>
!bc = !named.tensor<f32[b=8, c=2]>

// CHECK-LABEL: "types_are_slices"
// CHECK: named.input "x" {sizes = array<i64: 4, 8>} : !named.tensor<f32[a=4, b=2]>
// CHECK: named.exp %{{.*}} : !named.tensor<f32[a=4, b=2]>
named.program "types_are_slices" attributes {mesh = #named.mesh<x=2, y=2>, layout = #named.layout<b:x+y>} {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 4, 8>} : !ab
    %y = named.exp %x : !ab
  }
}

// CHECK-LABEL: "partial_results_are_reduced"
// CHECK: %[[PRODUCT:.*]] = named.einsum {{.*}} -> !named.tensor<f32[a=2, c=2]>
// CHECK-NEXT: spmd.all_reduce sum %[[PRODUCT]] over [1]
// CHECK: %[[PEAK:.*]] = named.reduce max
// CHECK-NEXT: spmd.all_reduce max %[[PEAK]] over [0, 1]
named.program "partial_results_are_reduced" attributes {mesh = #named.mesh<x=2, y=2>, layout = #named.layout<a:x, b:y>} {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 4, 8>} : !ab
    %y = named.input "y" {sizes = array<i64: 8, 2>} : !bc
    %z = named.einsum %x, %y : (!ab, !bc) -> !named.tensor<f32[a=4, c=2]>
    %peak = named.reduce max %x : (!ab) -> !named.tensor<f32[]>
  }
}

// CHECK-LABEL: "one_device_sends_nothing"
// CHECK: named.reduce sum
named.program "one_device_sends_nothing" attributes {mesh = #named.mesh<x=1>, layout = #named.layout<a:x>} {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 4, 8>} : !ab
    %sum = named.reduce sum %x : (!ab) -> !named.tensor<f32[]>
  }
}

// An id counts from the start of the device's rows; only the device that holds it adds anything.
// CHECK-LABEL: "positions_are_global"
// CHECK: %[[IDS:.*]] = named.input "ids"
// CHECK: spmd.coordinate 0
// CHECK: %[[LOCAL:.*]] = named.sub %[[IDS]]
// CHECK: %[[OWN:.*]] = named.gather %{{.*}}, %[[LOCAL]]
// CHECK-NEXT: spmd.all_reduce sum %[[OWN]] over [0]
named.program "positions_are_global" attributes {mesh = #named.mesh<x=2>, layout = #named.layout<b:x>} {
  named.function @step {
    %table = named.input "table" {sizes = array<i64: 8, 2>} : !bc
    %ids = named.input "ids" {sizes = array<i64: 4>} : !named.tensor<i32[a=4]>
    %rows = named.gather %table, %ids {dim = "b"} : (!bc, !named.tensor<i32[a=4]>) -> !named.tensor<f32[a=4, c=2]>
  }
}

// CHECK-LABEL: "a_rename_reshards"
named.program "a_rename_reshards" attributes {mesh = #named.mesh<x=2, y=2>, layout = #named.layout<a:x, on_x:x, on_y:y>} {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 4, 8>} : !ab
    // CHECK: spmd.all_gather %{{.*}} over [0] {dim = "a"}
    %0 = named.reshape %x : (!ab) -> !named.tensor<f32[whole=4, b=8]>
    // CHECK: spmd.own_slice %{{.*}} over [1] {dim = "b"}
    %1 = named.reshape %x : (!ab) -> !named.tensor<f32[a=4, on_y=8]>
    // CHECK: spmd.all_to_all %{{.*}} over [0] {concat_dim = "a", split_dim = "b"}
    %2 = named.reshape %x : (!ab) -> !named.tensor<f32[whole=4, on_x=8]>
    // CHECK: spmd.permute %{{.*}} over [0, 1] {{.*}}transpose
    %3 = named.reshape %x : (!ab) -> !named.tensor<f32[on_y=4, b=8]>
    // Each device already holds the entries that it needs.
    // CHECK: named.reshape {{.*}} -> !named.tensor<f32[on_x=16]>
    %4 = named.reshape %x : (!ab) -> !named.tensor<f32[on_x=32]>
  }
}

// CHECK-LABEL: "a_shift_sends_only_the_edge"
// CHECK: spmd.permute %{{.*}} over [0] {shift = 1 : i64} : (!named.tensor<f32[a=4, b=1]>)
named.program "a_shift_sends_only_the_edge" attributes {mesh = #named.mesh<x=2>, layout = #named.layout<b:x>} {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 4, 8>} : !ab
    %y = named.shift %x {dim = "b", offset = 1} : (!ab) -> !ab
  }
}

!q = !named.tensor<f32[a=4, c=2]>

// The devices combine their results by logsumexp, and no key or score travels.
// CHECK-LABEL: "attention_over_split_keys"
// CHECK: named.attention {{.*}} key_start %
// CHECK: spmd.all_reduce max {{.*}} -> !named.tensor<f32[a=4]>
// CHECK: spmd.all_reduce sum {{.*}} -> !named.tensor<f32[a=4]>
// CHECK: spmd.all_reduce sum {{.*}} -> !named.tensor<f32[a=4, c=2]>
named.program "attention_over_split_keys" attributes {mesh = #named.mesh<x=2>, layout = #named.layout<b:x>} {
  named.function @step {
    %q = named.input "q" {sizes = array<i64: 4, 2>} : !q
    %k = named.input "k" {sizes = array<i64: 8, 2>} : !bc
    %out, %lse = named.attention %q, %k, %k
        {query_dim = "a", key_dim = "b", depth_dim = "c", value_dim = "c", scale = 1.0 : f32, causal}
        : (!q, !bc, !bc) -> (!q, !named.tensor<f32[a=4]>)
  }
}

// CHECK-LABEL: "attention_gathers_a_split_depth"
// CHECK-COUNT-3: spmd.all_gather %{{.*}} over [0] {dim = "c"}
// CHECK: named.attention
// CHECK: spmd.own_slice %{{.*}} over [0] {dim = "c"}
named.program "attention_gathers_a_split_depth" attributes {mesh = #named.mesh<x=2>, layout = #named.layout<c:x>} {
  named.function @step {
    %q = named.input "q" {sizes = array<i64: 4, 2>} : !q
    %k = named.input "k" {sizes = array<i64: 8, 2>} : !bc
    %out, %lse = named.attention %q, %k, %k
        {query_dim = "a", key_dim = "b", depth_dim = "c", value_dim = "c", scale = 1.0 : f32}
        : (!q, !bc, !bc) -> (!q, !named.tensor<f32[a=4]>)
  }
}

// CHECK-LABEL: "a_scan_stays_a_loop"
// CHECK: named.scan {{.*}} size = 96
// CHECK-NEXT: ^bb0(%{{.*}}: !named.tensor<f32[a=2, b=8]>):
named.program "a_scan_stays_a_loop" attributes {mesh = #named.mesh<x=2>, layout = #named.layout<a:x>} {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 4, 8>} : !ab
    %y = named.scan layers carry(%x) over() {dim = "layers", size = 96, id = 0} : (!ab) -> !ab {
    ^bb0(%h: !ab):
      named.yield %h : !ab
    }
  }
}

// -----

!scalar = !named.tensor<f32[]>

named.program "nothing_is_replicated_by_default" {
  named.variable trained @w {sizes = array<i64>} : !scalar
  named.function @step {
    %w = named.read @w : !scalar
    // expected-error @below {{has no sharding rule}}
    %g = named.gradients %w by(%w) : (!scalar, !scalar) -> !scalar
  }
}
