// RUN: meshc-opt %s --split-input-file --verify-diagnostics --plan-arena --verify-arena \
// RUN:   --print-program -o /dev/null | FileCheck %s

!t = !named.tensor<f32[a=64]>
!row = !named.tensor<f32[time=5, a=64]>
!all = !named.tensor<f32[layers=3, time=5, a=64]>

// CHECK: static void predict(
// CHECK: for (int64_t layer = 0; layer < 3; ++layer) {
// CHECK: for (int64_t position1 = 4; position1 >= 0; --position1) {
// CHECK: device.product(0, device.at<float>(layer * 1280 + position1 * 256 + 256), {{.*}}, device.at<float>(layer * 1280 + position1 * 256 + 4096), nullptr);
// CHECK: return predict(program, *machine, argc, argv);
named.program "nested_loops" {
  named.function @predict {
    %x = named.input "x" {sizes = array<i64: 3, 5, 64>} : !all
    %y = named.scan layers carry() over(%x) {dim = "layers", size = 3, id = 0} : (!all) -> !all {
    ^bb0(%row: !row):
      %squares = named.scan time carry() over(%row) {dim = "time", size = 5, id = 1, reverse} : (!row) -> !row {
      ^bb0(%own: !t):
        %square = named.einsum %own, %own : (!t, !t) -> !t
        named.yield %square : !t
      }
      named.yield %squares : !row
    }
  }
}

// -----

// expected-error @below {{no device can run 'named.exp'}}
named.program "an_op_that_was_never_fused" {
  named.function @step {
    %x = named.input "x" {sizes = array<i64>} : !named.tensor<f32[]>
    %y = named.exp %x : !named.tensor<f32[]>
  }
}
