// What every back end of `Collectives` must do. A back end's test instantiates the suite with a
// way to run its devices:
//   INSTANTIATE_TEST_SUITE_P(Name, Conformance, testing::Values(Launch(run_devices)));
#pragma once

#include <gtest/gtest.h>

#include <functional>

#include "runtime/engine/device/device.h"

namespace meshc::runtime::test {

using DeviceBody = std::function<void(int rank, Collectives&)>;
/// Runs the body on each device of the program that lives in this process, with host buffers.
using Launch = std::function<void(const Program&, const DeviceBody&)>;

class Conformance : public testing::TestWithParam<Launch> {};

}  // namespace meshc::runtime::test
