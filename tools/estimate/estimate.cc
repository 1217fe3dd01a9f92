#include "tools/estimate/estimate.h"

#include "tools/driver/diagnostics.h"

namespace meshc {

Hardware hardwareOf(const Options& options) {
  if (options.hardware) return readHardware(*options.hardware);
  if (options.target == "cpu") return readHardware("cpu");
  return readHardware(options.arch.starts_with("sm_8") ? "a100" : "h100");
}

mlir::OwningOpRef<mlir::ModuleOp> scheduleFor(const Hardware& hardware,
                                              const Validation& validation) {
  mlir::OwningOpRef<mlir::ModuleOp> module = validation.laidOut();
  named::programOf(*module).setGpu(hardware.target == "cuda");
  compile(*module, Phase::Validate, Phase::Schedule);
  return module;
}

Costs::Estimate estimate(named::ProgramOp scheduled, const Hardware& hardware, ModelSource& source,
                         const Options& options, Timeline* timeline) {
  const auto [step, compute, communication, bubble] = simulate(scheduled, hardware, timeline);
  const int64_t devices = scheduled.parseLayout().deviceCount();
  const Hardware device = hardware.perDevice(devices);
  const double peak = options.precision == "f32" ? device.peakFlops : device.peakNarrowFlops;
  const double flops = modelFlops(named::programOf(*source.record(options)));
  return {
      hardware.name, hardware.target, step,  flops / (step * static_cast<double>(devices) * peak),
      compute,       communication,   bubble};
}

}  // namespace meshc
