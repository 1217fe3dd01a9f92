#include "tools/estimate/estimate.h"

namespace meshc {

Hardware hardwareOf(const Options& options) {
  if (options.hardware) return readHardware(*options.hardware);
  if (options.target == "cpu") return readHardware("cpu");
  return readHardware(options.arch.starts_with("sm_8") ? "a100" : "h100");
}

Costs::Estimate estimate(named::FunctionOp scheduled, const Hardware& hardware, ModelSource& source,
                         const Options& options, Timeline* timeline) {
  const auto [step, compute, communication, bubble] = simulate(scheduled, hardware, timeline);
  const int64_t devices = layoutOf(scheduled).deviceCount();
  const Hardware device = hardware.perDevice(devices);
  const double peak = options.precision == "f32" ? device.peakFlops : device.peakNarrowFlops;
  const double flops = modelFlops(named::mainFunctionOf(source.main(options, Phase::Decode)));
  return {
      hardware.name, hardware.target, step,  flops / (step * static_cast<double>(devices) * peak),
      compute,       communication,   bubble};
}

}  // namespace meshc
