#include "tools/plan/calibrate.h"

#include <unistd.h>

#include <fstream>
#include <iostream>
#include <nlohmann/json.hpp>

#include "ir/spmd/ops.h"
#include "llvm/Support/Threading.h"
#include "passes/generate/labels.h"
#include "tools/base/diagnostics.h"
#include "tools/base/output.h"
#include "tools/check/check.h"
#include "tools/estimate/estimate.h"
#include "tools/toolchain/executable.h"
#include "tools/toolchain/toolchain.h"

namespace meshc {
namespace {

constexpr int kSteps = 10;
/// The least share of the time that either term of a fit keeps, as no rate is infinite. A loop's
/// bytes and operations rise together, so noise could otherwise give all to one.
constexpr double kLeastShareOfFit = 0.02, kLeastShareOfLoops = 0.3;

/// A time, and the two quantities that it should be a weighted sum of.
struct Sample {
  double x, y, seconds;
};

/// The seconds for a unit of each, by least squares. Long samples count in proportion to their
/// time.
std::pair<double, double> fit(const std::vector<Sample>& samples, double least = kLeastShareOfFit) {
  double xx = 0, xy = 0, yy = 0, xs = 0, ys = 0, total = 0;
  for (const auto& [x, y, seconds] : samples) {
    xx += x * x / seconds, xy += x * y / seconds, yy += y * y / seconds;
    xs += x, ys += y, total += seconds;
  }
  const double determinant = xx * yy - xy * xy;
  const double ofX = (xs * yy - ys * xy) / determinant * xs,
               ofY = (ys * xx - xs * xy) / determinant * ys;
  const double share = determinant > 0 ? std::clamp(ofX / (ofX + ofY), least, 1 - least) : 0.5;
  return {share * total / xs, (1 - share) * total / ys};
}

/// The model's scheduled step, and how long each of its ops took.
class Measurement {
 public:
  Measurement(ModelSource& source, const Options& options, const Hardware& hardware) {
    const Validation validation = validate(source, options);
    if (!validation.ok()) throw Failure{validation.findings[0].diagnostic};
    module = scheduleFor(hardware, validation);
    const ScratchFolder scratch;
    writeExecutable(*mlir::OwningOpRef<mlir::ModuleOp>(module->clone()), options,
                    scratch / "train");
    const Ending ending = runProgram({scratch / "train", "--data", "synthetic", "--steps",
                                      std::to_string(kSteps), "--trace", scratch / "trace.json"});
    if (!ending.succeeded) {
      throw Failure{{"calibration", "the calibration's model does not run here", ending.lines}};
    }
    readTrace(scratch / "trace.json");
  }

  /// Ops with one label share its time equally.
  void forEachOp(llvm::function_ref<void(mlir::Operation*, double)> visit) {
    std::map<std::string, std::vector<mlir::Operation*>> ops;
    const mlir::SymbolTable symbols(named::programOf(*module));
    for (mlir::Operation& op : *named::mainFunctionOf(*module).getBody()) {
      if (op.getNumResults() != 0) ops[labelOf(&op, symbols)].push_back(&op);
    }
    for (auto& [label, steps] : seconds) {
      auto times = llvm::to_vector(llvm::make_second_range(steps));
      llvm::sort(times);
      for (mlir::Operation* op : ops[label]) {
        visit(op, std::max(times[times.size() / 2] / static_cast<double>(ops[label].size()), 1e-9));
      }
    }
  }

  std::vector<Sample> samplesOf(Work::Kind kind, const Hardware& hardware) {
    std::vector<Sample> samples;
    forEachOp([&](mlir::Operation* op, double time) {
      const std::optional<Work> work = workOf(op, static_cast<int64_t>(hardware.tile));
      if (!work || work->kind != kind || time <= 2 * hardware.launch) return;
      samples.push_back({work->operations, work->bytes, time - hardware.launch});
    });
    return samples;
  }

 private:
  void readTrace(const std::string& path) {
    const nlohmann::json trace = nlohmann::json::parse(std::ifstream(path));
    for (const nlohmann::json& event : trace.at("traceEvents")) {
      if (event.at("ph") != "X" || event.at("pid") != 0 || event.at("cat") == "wait") continue;
      seconds[event.at("name")][event.at("args").at("step")] +=
          event.at("dur").get<double>() * 1e-6;
    }
  }

  mlir::OwningOpRef<mlir::ModuleOp> module;
  /// By label and step.
  std::map<std::string, std::map<int64_t, double>> seconds;
};

void fitKernels(Measurement& run, double& productFlops, Hardware& hardware) {
  hardware.launch = INFINITY;
  run.forEachOp(
      [&](mlir::Operation*, double time) { hardware.launch = std::min(hardware.launch, time); });
  const auto [flop, productByte] = fit(run.samplesOf(Work::Kind::Product, hardware));
  productFlops = 1 / flop;
  hardware.productBandwidth = 1 / productByte;
  const auto [operation, byte] = fit(run.samplesOf(Work::Kind::Loop, hardware), kLeastShareOfLoops);
  hardware.operationRate = 1 / operation;
  hardware.bandwidth = 1 / byte;
  double asProducts = 0, taken = 0;
  for (const auto& [flops, bytes, seconds] : run.samplesOf(Work::Kind::Attention, hardware)) {
    asProducts += flops * flop;
    taken += std::max(seconds - bytes * byte, seconds / 2);
  }
  hardware.attentionShare = asProducts / taken;
}

void fitLinks(Measurement& run, Hardware& hardware) {
  std::vector<Sample> samples;
  run.forEachOp([&](mlir::Operation* op, double time) {
    auto start = llvm::dyn_cast<spmd::StartOp>(op);
    if (!start) return;
    const Traffic traffic = trafficOf(start, {{"model", 2}}, hardware);
    samples.push_back({traffic.node.bytes, traffic.node.rounds, time});
  });
  const auto [byte, round] = fit(samples);
  // Two devices on one core each copied at half the speed.
  hardware.nodeBandwidth = (hardware.cores == 1 ? 2 : 1) / byte;
  hardware.nodeLatency = round;
}

Hardware measure(const Options& given, Report& report) {
  Hardware hardware = hardwareOf(given);
  const bool isGpu = given.target == "cuda";
  if (hardware.target != given.target) {
    throw std::invalid_argument(
        say("--hardware {0} needs --target {1}", hardware.name, hardware.target));
  }
  const unsigned cores = llvm::hardware_concurrency().compute_thread_count();
  const std::string model = sharedFolder() / "models/calibration.cc";
  const Options options =
      parseOptions({"build", model, "--target", given.target, "--arch=" + given.arch, "--set",
                    isGpu ? "batch=16,length=1024,scale=4" : say("batch={0}", 4 * cores)});
  ModelSource source(model);
  Measurement single(source, options, hardware);
  fitKernels(single, hardware.productFlops, hardware);
  Hardware narrow = hardware;
  Measurement inBf16(source, options.with({"--precision", "bf16"}), hardware);
  fitKernels(inBf16, narrow.productNarrowFlops, narrow);
  hardware.productNarrowFlops = narrow.productNarrowFlops;
  // The other figures are those of the precision in which such a device usually trains.
  if (isGpu) {
    hardware = narrow;
  } else {
    hardware.cores = cores;
    hardware.memory = static_cast<double>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
    hardware.peakFlops = hardware.productFlops;
    hardware.peakNarrowFlops = hardware.productNarrowFlops;
  }
  try {
    Measurement pair(source, options.with({"--mesh", "model:2"}), hardware);
    fitLinks(pair, hardware);
  } catch (Failure& failure) {
    failure.diagnostic.severity = Diagnostic::Severity::warning;
    failure.diagnostic.message +=
        say(" on two devices, so the links stay those of {0}", hardware.name);
    report.diagnostics.push_back(failure.diagnostic);
  }
  return hardware;
}

}  // namespace

void calibrate(const Options& options, Report& report) {
  if (options.output.empty()) return void(std::cout << printHardware(measure(options, report)));
  writeOutput(options, [&] {
    const std::filesystem::path output =
        checkedOutput("-o", options.output, {options.hardware.value_or("")});
    if (!std::filesystem::exists(output)) const ScratchFolder provesWritable(output.parent_path());
    writeFile(output, printHardware(measure(options, report)));
  });
}

}  // namespace meshc
