#include "runtime/training/job.h"

#include <memory>
#include <string>
#include <vector>

#include "runtime/data/dataset.h"
#include "runtime/files/fingerprint.h"
#include "runtime/mesh.h"
#include "runtime/training/device_threads.h"
#include "runtime/training/facts.h"
#include "runtime/training/metrics.h"
#include "runtime/training/outputs.h"
#include "runtime/training/progress.h"
#include "runtime/training/saving.h"
#include "runtime/training/stepper.h"
#include "runtime/weights/config.h"
#include "runtime/weights/given_weights.h"
#include "runtime/weights/initialize.h"

namespace meshc::runtime {
namespace {

std::unique_ptr<Dataset> open_data(const Program& program, const Options& options) {
  if (!options.data.paths.empty()) {
    return std::make_unique<Dataset>(program.inputs, options.data, options.seed);
  }
  if (options.steps > 0 && !program.inputs.empty()) {
    throw UsageError("--data is required: give files, folders or `synthetic`; see --help");
  }
  return nullptr;
}

Facts agree_on_experiment(const Program& program, const Options& options, const Dataset* data,
                          World& world) {
  if (world.processes() == 1) return {};
  Facts experiment = experiment_facts(program, options, data, world);
  Facts all = launch_facts(program, options);
  all.insert(experiment.begin(), experiment.end());
  confirm_agreement(world, all);
  return experiment;
}

std::unique_ptr<GivenWeights> open_weights(const Program& program, const Options& options,
                                           World& world) {
  if (options.init.empty()) return nullptr;
  auto weights = std::make_unique<GivenWeights>(program, options.init, options.init_partial);
  if (world.processes() > 1) {
    confirm_agreement(world, {{"--init", fingerprint_of({weights_path(options.init)}, world)}});
  }
  return weights;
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

class Job {
 public:
  // The members' order is the order of the checks, all of which come before a device is opened.
  Job(const Program& program, Target& target, const Options& options, World& world)
      : program_(program),
        options_(options),
        world_(world),
        data_(open_data(program, options)),
        experiment_(agree_on_experiment(program, options, data_.get(), world)),
        weights_(open_weights(program, options, world)),
        outputs_(program, options, input_files(options, data_.get()), world),
        metrics_(world.process() == 0 ? options.metrics : "", program.scales_loss),
        devices_(target, world.process(), device_count(program.mesh) / world.processes()),
        stepper_(program, options, data_.get(), devices_, world) {}

  int run() {
    initialize();
    train();
    if (!options_.save.empty()) save();
    outputs_.publish();
    return 0;
  }

 private:
  void initialize() {
    devices_.run([&](int rank, Device& device) {
      initialize_variables(program_, weights_.get(), options_.seed, rank, device, world_);
    });
    weights_.reset();
  }

  void train() {
    Progress progress(program_, options_.steps, stderr);
    for (int64_t step = 1; step <= options_.steps; ++step) {
      const StepResult result = stepper_.take(step, loss_scale_);
      metrics_.append(result);
      if (world_.process() == 0) progress.report(step, result.loss, result.seconds);
      if (step == 1) stage_first_step();
    }
  }

  void stage_first_step() {
    if (!options_.stats.empty()) outputs_.stage_text(options_.stats, stepper_.stats());
    if (!options_.save_gradients.empty()) stage(options_.save_gradients, Contents::gradients);
  }

  void save() {
    stage(weights_path(options_.save), Contents::parameters);
    if (!program_.config.empty()) {
      outputs_.stage_text(config_path(options_.save), config_text(program_.config));
    }
  }

  void stage(const std::string& path, Contents contents) {
    outputs_.add(stage_variables(program_, contents, path, devices_, world_).file);
  }

  const Program& program_;
  const Options& options_;
  World& world_;
  std::unique_ptr<Dataset> data_;  ///< Null if no step needs any.
  Facts experiment_;
  std::unique_ptr<GivenWeights> weights_;  ///< Null without --init, and once they are loaded.
  Outputs outputs_;
  Metrics metrics_;
  DeviceThreads devices_;
  Stepper stepper_;
  LossScale loss_scale_;
};

}  // namespace

int run_job(const Program& program, Target& target, const Options& options, World& world) {
  return Job(program, target, options, world).run();
}

}  // namespace meshc::runtime
