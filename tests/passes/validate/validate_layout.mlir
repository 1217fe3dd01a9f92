// RUN: meshc-opt %s --split-input-file --verify-diagnostics --validate-layout | FileCheck %s

// CHECK-LABEL: "valid"
// CHECK: named.function
// CHECK-NEXT: !named.tensor<f32[a=4, b=3]>
named.program "valid" attributes {mesh = #named.mesh<x=2>, layout = #named.layout<a:x, absent:x, b:absent>} {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 4, 3>} : !named.tensor<f32[a=4, b=3]>
  }
}

// -----

!t = !named.tensor<f32[a=3, b=5]>

named.program "each_cause_once" attributes {mesh = #named.mesh<x=2, y=4>, layout = #named.layout<a:x, b:y>} {
  named.function @step {
    // expected-error @below {{Tensor dimension size not divisible by mesh dimension size: tensor_shape=Shape[a=3] tensor_layout=TensorLayout(0,)}}
    %x = named.input "x" {sizes = array<i64: 3>} : !named.tensor<f32[a=3]>
    // expected-error @below {{tensor_shape=Shape[a=3, b=5] tensor_layout=TensorLayout(0, 1)}}
    %y = named.broadcast %x : (!named.tensor<f32[a=3]>) -> !t
    %z = named.exp %y : !t
  }
}

// -----

named.program "two_rules" attributes {mesh = #named.mesh<x=2, y=1>, layout = #named.layout<a:x, a:y>} {
  named.function @step {
    // expected-error @below {{Tensor dimension maps to multiple mesh dimensions tensor_dimension=Dimension(name='a', size=4) mesh_shape=Shape[x=2, y=1]}}
    %x = named.input "x" {sizes = array<i64: 4>} : !named.tensor<f32[a=4]>
  }
}

// -----

!ab = !named.tensor<f32[a=4, b=4]>
!bc = !named.tensor<f32[b=4, c=4]>

named.program "one_mesh_dimension_twice" attributes {mesh = #named.mesh<x=2>, layout = #named.layout<a:x, c:x>} {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 4, 4>} : !ab
    %y = named.input "y" {sizes = array<i64: 4, 4>} : !bc
    // expected-error @below {{Two Tensor Dimensions may not map to the same Mesh Dimension}}
    %z = named.einsum %x, %y : (!ab, !bc) -> !named.tensor<f32[a=4, c=4]>
  }
}

// -----

named.program "through_a_followed_rule" attributes {mesh = #named.mesh<x=2>, layout = #named.layout<b:x>, follows = {a = "b"}} {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 4>} : !named.tensor<f32[a=4]>
    // expected-error @below {{can't slice along split axis}}
    %y = named.slice %x {dim = "a", start = 0} : (!named.tensor<f32[a=4]>) -> !named.tensor<f32[a=1]>
  }
}
