// The flags that every executable has, whatever it does with its program.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "runtime/base/together.h"
#include "runtime/client/data_flags.h"
#include "runtime/engine/device/device.h"
#include "runtime/launch/options.h"

namespace meshc::runtime {

/// A path is empty where its flag was not given.
struct CommonOptions {
  DataOptions data;
  uint64_t seed = 0;
  std::string init, adapter;
  bool init_partial = false;
  RunSettings run;
  LaunchOptions launch;

  bool only_inspects_data() const { return data.check || data.printed_examples > 0; }
};

void add_weight_flags(Flags& flags, CommonOptions& options);
void add_device_flags(Flags& flags, RunSettings& settings);
void add_launch_flags(Flags& flags, LaunchOptions& options);

/// The build, and those of these flags on which a job's ranks must agree, but for the data.
Facts common_facts(const Program& program, const CommonOptions& options);
/// How facts record a toggle, or a path that hosts may spell differently.
inline std::string given(bool is_given) { return is_given ? "given" : "absent"; }

}  // namespace meshc::runtime
