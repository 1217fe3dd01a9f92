#include "runtime/training/job.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <iterator>
#include <memory>
#include <string>
#include <vector>

#include "kernels/random.h"
#include "runtime/collectives/counting.h"
#include "runtime/data/dataset.h"
#include "runtime/data/feeder.h"
#include "runtime/mesh.h"
#include "runtime/messages.h"
#include "runtime/tensors/random.h"
#include "runtime/training/device_threads.h"
#include "runtime/training/outputs.h"
#include "runtime/training/progress.h"
#include "runtime/training/stats.h"
#include "runtime/weights/config.h"
#include "runtime/weights/given_weights.h"
#include "runtime/weights/initialize.h"
#include "runtime/weights/parameter_writer.h"
#include "runtime/weights/stored.h"

namespace meshc::runtime {
namespace {

struct StepResult {
  int64_t step;
  double learning_rate;
  float loss, grad_norm;
  double seconds;
};

std::unique_ptr<Dataset> open_data(const Program& program, const Options& options) {
  if (!options.data.paths.empty()) {
    return std::make_unique<Dataset>(program.inputs, options.data, options.seed);
  }
  if (options.steps > 0 && !program.inputs.empty()) {
    throw UsageError("--data is required: give files, folders or `synthetic`; see --help");
  }
  return nullptr;
}

std::unique_ptr<GivenWeights> open_weights(const Program& program, const Options& options) {
  if (options.init.empty()) return nullptr;
  return std::make_unique<GivenWeights>(program, options.init, options.init_partial);
}

std::vector<std::string> input_files(const Options& options, const Dataset* data) {
  std::vector<std::string> files = data == nullptr ? std::vector<std::string>() : data->files();
  files.emplace_back("/proc/self/exe");
  if (!options.init.empty()) {
    files.push_back(weights_path(options.init));
    files.push_back(config_path(options.init));
  }
  return files;
}

void check_finite(const StepResult& result) {
  if (std::isfinite(result.loss) && std::isfinite(result.grad_norm)) return;
  fail("the {} is not finite at step {} (loss {}, grad_norm {}), so nothing was saved; {}",
       std::isfinite(result.loss) ? "gradient" : "loss", result.step, result.loss, result.grad_norm,
       result.step == 1 ? "check the model, its initial weights and the data"
                        : "try a lower --lr or more --warmup-steps");
}

class Job {
 public:
  // The members' order is the order of the checks, all of which come before a device is opened.
  Job(const Program& program, Target& target, const Options& options)
      : program_(program),
        options_(options),
        data_(open_data(program, options)),
        weights_(open_weights(program, options)),
        outputs_(program, options, input_files(options, data_.get())),
        devices_(target, device_count(program.mesh)),
        feeders_(devices_.count()) {}

  void run() {
    initialize();
    train();
    if (!options_.save.empty()) save();
    outputs_.publish();
  }

 private:
  void initialize() {
    devices_.run([&](int rank, Device& device) {
      initialize_variables(program_, weights_.get(), options_.seed, rank, device);
      if (data_) feeders_[rank] = std::make_unique<Feeder>(program_, *data_, rank, device);
    });
    weights_.reset();
    for (int rank = 0; rank < devices_.count(); ++rank) {
      coordinates_.push_back(coordinates(program_.mesh, rank));
    }
  }

  void train() {
    Progress progress(program_, options_.steps, stderr);
    for (int64_t step = 1; step <= options_.steps; ++step) {
      const StepResult result = take_step(step);
      check_finite(result);
      if (!options_.metrics.empty()) write_metrics(result);
      progress.report(step, result.loss, result.seconds);
      if (step == 1) stage_first_step();
    }
  }

  StepResult take_step(int64_t step) {
    using Clock = std::chrono::steady_clock;
    const Clock::time_point start = Clock::now();
    StepResult result{.step = step,
                      .learning_rate = learning_rate(options_.schedule, step, options_.steps)};
    devices_.run([&](int rank, Device& device) {
      const StepScalars scalars = scalars_for(step, result.learning_rate, rank);
      device.write(0, &scalars, sizeof scalars);
      if (feeders_[rank]) feeders_[rank]->feed(step);
      if (rank == 0 && step == 1 && !options_.stats.empty()) {
        step_and_count(device);
      } else {
        device.step(device.collectives());
      }
      // Every device reads, and so waits, so that one's fault surfaces in the step that caused it.
      float loss = 0;
      device.read(program_.loss_offset, &loss, sizeof loss);
      if (rank != 0) return;
      result.loss = loss;
      device.read(program_.grad_norm_offset, &result.grad_norm, sizeof result.grad_norm);
    });
    result.seconds = std::chrono::duration<double>(Clock::now() - start).count();
    return result;
  }

  StepScalars scalars_for(int64_t step, double rate, int rank) const {
    const uint64_t key = kernels::random_stream(stream_for(options_.seed, Purpose::step), step);
    StepScalars scalars{.random_key = static_cast<int64_t>(key),
                        .step = static_cast<float>(step),
                        .learning_rate = static_cast<float>(rate),
                        .weight_decay = options_.weight_decay,
                        .clip_norm = options_.clip_norm,
                        .beta1 = options_.beta1,
                        .beta2 = options_.beta2,
                        .epsilon = options_.epsilon};
    std::ranges::copy(coordinates_[rank], scalars.coordinate);
    return scalars;
  }

  void step_and_count(Device& device) {
    CountingCollectives counting(program_, device.collectives());
    device.step(counting);
    stats_ = stats_text(program_.mesh, device.allocated_bytes(), counting.counts());
  }

  void write_metrics(const StepResult& result) {
    fmt::memory_buffer line;
    fmt::format_to(
        std::back_inserter(line),
        R"({{"step": {}, "loss": {}, "grad_norm": {}, "lr": {}, "step_seconds": {:.6g}}})"
        "\n",
        result.step, result.loss, result.grad_norm, result.learning_rate, result.seconds);
    outputs_.append_metrics({line.data(), line.size()});
  }

  void stage_first_step() {
    if (!options_.stats.empty()) outputs_.stage_text(options_.stats, stats_);
    if (!options_.save_gradients.empty()) {
      stage_parameters(options_.save_gradients, &Variable::gradient_offset);
    }
  }

  void save() {
    stage_parameters(weights_path(options_.save), &Variable::offset);
    if (!program_.config.empty()) {
      outputs_.stage_text(config_path(options_.save), config_text(program_.config));
    }
  }

  void stage_parameters(const std::string& path, int64_t Variable::* place) {
    const ParameterWriter writer(program_, place, outputs_.stage(path));
    devices_.run([&](int rank, Device& device) { writer.write_share(rank, device); });
  }

  const Program& program_;
  const Options& options_;
  std::unique_ptr<Dataset> data_;          ///< Null if no step needs any.
  std::unique_ptr<GivenWeights> weights_;  ///< Null without --init, and once they are loaded.
  Outputs outputs_;
  DeviceThreads devices_;
  std::vector<std::unique_ptr<Feeder>> feeders_;  ///< By rank.
  std::vector<std::vector<int>> coordinates_;     ///< By rank.
  std::string stats_;
};

}  // namespace

void run_job(const Program& program, Target& target, const Options& options) {
  Job(program, target, options).run();
}

}  // namespace meshc::runtime
