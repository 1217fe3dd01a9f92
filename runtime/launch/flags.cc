#include "runtime/launch/flags.h"

#include <CLI/CLI.hpp>
#include <charconv>

#include "runtime/messages.h"
#include "runtime/training/options.h"

namespace meshc::runtime {
namespace {

double parse_timeout(const std::string& text) {
  double seconds = 0;
  const char* end = text.data() + text.size();
  if (std::from_chars(text.data(), end, seconds).ptr != end || !(seconds >= 1 && seconds <= 1e6)) {
    throw UsageError(fmt::format("--timeout takes from 1 to 1000000 seconds, not '{}'", text));
  }
  return seconds;
}

}  // namespace

void add_launch_flags(CLI::App& app, LaunchOptions& options) {
  constexpr const char* kHeading = "Cluster";
  const auto add = [&](const char* flag, const char* placeholder, const char* help, auto take) {
    const auto checked = [=](const std::string& text) {
      // Else a forgotten value would swallow the next flag.
      if (text.empty() || text.starts_with("--")) {
        throw UsageError(fmt::format("{} takes {}, not '{}'", flag, placeholder, text));
      }
      take(text);
    };
    return app.add_option_function<std::string>(flag, checked, help)
        ->type_name(placeholder)
        ->take_last()
        ->group(kHeading);
  };
  add("--backend", "NAME", "local, mpi, gloo or nccl; or by mesh dimension: model=nccl,batch=mpi",
      [&options](const std::string& text) { options.backend = text; });
  add("--rendezvous", "DIR", "A folder that all hosts share, where ranks meet without MPI",
      [&options](const std::string& text) { options.rendezvous = text; });
  add("--timeout", "SECONDS", "A job with a missing or stalled rank ends within this time",
      [&options](const std::string& text) { options.timeout_seconds = parse_timeout(text); })
      ->default_str(fmt::to_string(options.timeout_seconds));
  app.add_flag_callback(
         "--doctor", [&options] { options.doctor = true; },
         "Describe and test launcher, devices and network, and do not train")
      ->group(kHeading);
}

}  // namespace meshc::runtime
