// RUN: meshc-opt %s --nest-concats --canonicalize | FileCheck %s --implicit-check-not=named.pad

!one = !named.tensor<f32[t=1]>
!six = !named.tensor<f32[t=6]>

// CHECK-LABEL: "many_parts"
// CHECK: %[[X:.*]] = named.input "x"
// CHECK: %[[Y:.*]] = named.input "y"
// CHECK: %[[A:.*]] = named.concat %[[X]], %[[Y]] {{.*}}[t=2]>
// CHECK: %[[B:.*]] = named.concat %[[Y]], %[[Y]] {{.*}}[t=2]>
// CHECK: %[[C:.*]] = named.concat %[[Y]], %[[X]] {{.*}}[t=2]>
// CHECK: named.concat %[[A]], %[[B]], %[[C]] {{.*}}[t=6]>
named.program "many_parts" {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 1>} : !one
    %y = named.input "y" {sizes = array<i64: 1>} : !one
    %all = named.concat %x, %y, %y, %y, %y, %x {dim = "t"}
        : (!one, !one, !one, !one, !one, !one) -> !six
    named.output loss %all : !six
  }
}

// Positions 0, 1, 3 and 5 are joined around zeros. The second pad at 5 overlaps, and stays.
// CHECK-LABEL: "many_pads"
// CHECK: %[[X:.*]] = named.input "x"
// CHECK: %[[Y:.*]] = named.input "y"
// CHECK: %[[OVERLAP:.*]] = named.pad %[[Y]] {dim = "t", start = 5
// CHECK: %[[GAP:.*]] = named.broadcast
// CHECK: %[[LAST_GAP:.*]] = named.broadcast
// CHECK: %[[A:.*]] = named.concat %[[X]], %[[Y]]
// CHECK: %[[B:.*]] = named.concat %[[GAP]], %[[Y]]
// CHECK: %[[C:.*]] = named.concat %[[LAST_GAP]], %[[X]]
// CHECK: %[[ALL:.*]] = named.concat %[[A]], %[[B]], %[[C]]
// CHECK: named.add %[[OVERLAP]], %[[ALL]]
named.program "many_pads" {
  named.function @step {
    %x = named.input "x" {sizes = array<i64: 1>} : !one
    %y = named.input "y" {sizes = array<i64: 1>} : !one
    %at5 = named.pad %x {dim = "t", start = 5} : (!one) -> !six
    %at3 = named.pad %y {dim = "t", start = 3} : (!one) -> !six
    %at1 = named.pad %y {dim = "t", start = 1} : (!one) -> !six
    %at0 = named.pad %x {dim = "t", start = 0} : (!one) -> !six
    %again = named.pad %y {dim = "t", start = 5} : (!one) -> !six
    %0 = named.add %at5, %at3 : (!six, !six) -> !six
    %1 = named.add %0, %at1 : (!six, !six) -> !six
    %2 = named.add %1, %at0 : (!six, !six) -> !six
    %3 = named.add %2, %again : (!six, !six) -> !six
    named.output loss %3 : !six
  }
}
