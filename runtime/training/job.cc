#include "runtime/training/job.h"

#include <unistd.h>

#include <cstdio>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "runtime/base/files/disk_progress.h"
#include "runtime/base/files/paths.h"
#include "runtime/base/messages.h"
#include "runtime/client/input_files.h"
#include "runtime/data/dataset.h"
#include "runtime/engine/engine.h"
#include "runtime/engine/overflow.h"
#include "runtime/training/checkpointer.h"
#include "runtime/training/evaluator.h"
#include "runtime/training/export.h"
#include "runtime/training/facts.h"
#include "runtime/training/first_weights.h"
#include "runtime/training/metrics.h"
#include "runtime/training/mllog.h"
#include "runtime/training/outputs.h"
#include "runtime/training/progress.h"
#include "runtime/training/saving.h"
#include "runtime/training/stepper.h"
#include "runtime/training/stop_signal.h"
#include "runtime/training/tensorboard.h"
#include "runtime/training/trace.h"

namespace meshc::runtime {
namespace {

/// EX_TEMPFAIL: try again.
constexpr int kStoppedBySignal = 75;

std::unique_ptr<Dataset> open_data(const Program& program, const Options& options, World& world) {
  const std::vector<Input>& inputs = function_named(program, kStepFunction).inputs;
  if (!options.data.paths.empty()) {
    return std::make_unique<Dataset>(inputs, options.data, options.seed, Pass::training, &world);
  }
  if (options.steps > 0 && !inputs.empty()) {
    throw UsageError("--data is required: give files, folders or `synthetic`; see --help");
  }
  return nullptr;
}

Facts agree_on_experiment(const Program& program, const Options& options, const Dataset* data,
                          World& world) {
  if (world.processes() == 1 && options.checkpoint.dir.empty()) return {};
  Facts experiment = experiment_facts(program, options, data, world);
  Facts all = launch_facts(program, options);
  all.insert(experiment.begin(), experiment.end());
  confirm_agreement(world, all);
  return experiment;
}

class Job {
 public:
  // The members' order is the order of the checks, all of which come before a device is opened.
  Job(const Program& program, Target& target, Options& options, World& world)
      : program_(program),
        options_(options),
        world_(world),
        batch_(batch_of(program)),
        last_step_(options.last_step(batch_)),
        mllog_(program, options, world),
        stop_signal_(options.checkpoint.dir.empty() ? nullptr
                                                    : std::make_unique<StopSignal>(world)),
        data_(open_data(program, options, world)),
        checkpointer_(open_checkpoints(agree_on_experiment(program, options, data_.get(), world))),
        evaluator_(options.evaluates() ? std::make_unique<Evaluator>(program, options, world)
                                       : nullptr),
        weights_(open_first_values()),
        outputs_(program, options, data_.get(),
                 input_files(options, {data_.get(), evaluator_ ? &evaluator_->data() : nullptr}),
                 world),
        metrics_(world.process() == 0 ? options.metrics : "", program.scales_loss),
        tensorboard_(options.tensorboard),
        engine_(program, target, world),
        stepper_(engine_, options, data_.get()) {}

  int run() {
    if (resumes()) {
      resume();
    } else {
      initialize();
    }
    if (!is_finished() && !checkpointer_ && options_.save.empty()) {
      note("the trained weights will not be saved; give --save or --checkpoint-dir to keep them");
    }
    if (!options_.tensorboard.empty()) {
      from_first(world_, "opening the event file", [&] {
        tensorboard_.start_after(state_.step);
        return "";
      });
    }
    if (evaluator_ && !is_finished()) evaluator_->rehearse(engine_);
    mllog_.start_run(state_.step);
    try {
      if (!is_finished()) train();
      if (checkpointer_) complete_checkpoint();
      if (is_finished()) finish();
    } catch (const Divergence&) {
      if (checkpointer_) checkpointer_->finish();
      throw;
    } catch (const Overflow&) {
      if (checkpointer_) checkpointer_->finish();
      if (state_.step > 0 && is_finished()) keep_finished_training();
      throw;
    }
    if (trace_ && !trace_->is_empty()) finish_trace();
    outputs_.publish();
    if (is_finished()) return 0;
    note("stopped by a signal after step {}; the same command resumes", state_.step);
    return kStoppedBySignal;
  }

 private:
  std::unique_ptr<Checkpointer> open_checkpoints(Facts experiment) {
    if (options_.checkpoint.dir.empty()) return nullptr;
    auto checkpointer = std::make_unique<Checkpointer>(program_, options_, std::move(experiment),
                                                       data_.get(), world_);
    // Without training data, only the checkpoint knows what its labels are called.
    if (checkpointer->resumes() && !data_)
      options_.data.label_file = config_path(checkpointer->newest().path());
    return checkpointer;
  }

  std::unique_ptr<GivenWeights> open_first_values() const {
    if (!resumes()) return open_first_weights(program_, options_, world_);
    return program_.has_base() && !options_.init.empty()
               ? open_given_weights(program_, options_, world_)
               : nullptr;
  }

  bool resumes() const { return checkpointer_ && checkpointer_->resumes(); }
  bool meets_goal() const {
    const std::optional<Goal>& goal = options_.evaluation.goal;
    return goal && scored_step_ == state_.step && goal->is_met_by(scores_);
  }
  bool is_finished() const { return state_.step >= last_step_ || meets_goal(); }
  bool is_evaluation_step() const { return options_.evaluation.is_due(state_.step, batch_); }

  void resume() {
    if (program_.has_base()) engine_.load_weights(weights_.get(), options_.seed);
    state_ = checkpointer_->resume(engine_.devices());
    metrics_.resume_after(state_.step);
    if (state_.step >= options_.steps) {
      note("the job has reached --steps {} already, so it takes no step", options_.steps);
    }
    // The job may have ended here.
    if (options_.evaluation.goal && is_evaluation_step()) score();
  }

  void initialize() {
    if (checkpointer_) {
      note("{} holds no checkpoint, so the job starts afresh", options_.checkpoint.dir);
    }
    engine_.load_weights(weights_.get(), options_.seed);
    if (!program_.has_base()) weights_.reset();
  }

  void train() {
    if (!options_.trace.empty()) trace_.emplace(program_, engine_.devices(), world_);
    Progress progress(program_, last_step_, stderr);
    const int64_t first = state_.step + 1;
    while (!is_finished() && !must_stop()) {
      const StepResult result = stepper_.take(++state_.step, state_.loss_scale);
      metrics_.append(result);
      tensorboard_.append(result);
      if (world_.process() == 0) progress.report(result.step, result.loss, result.seconds);
      if (trace_) trace_->collect(result.step);
      if (result.step == first) stage_first_step();
      // First, so that a job never resumes past an evaluation that it has not logged.
      if (is_evaluation_step()) evaluate();
      if (checkpointer_) checkpointer_->advance();
      if (is_checkpoint_step()) checkpoint();
    }
  }

  void finish() {
    if (evaluator_ && evaluator_->can_score()) evaluate();
    const std::optional<Goal>& goal = options_.evaluation.goal;
    mllog_.end_run(state_.step, scores_.examples, !goal || meets_goal());
    if (goal)
      note("{} {} at step {}", meets_goal() ? "reached" : "ended short of", goal->text(),
           state_.step);
    if (!options_.evaluation.predict.empty()) outputs_.add(evaluator_->predict(engine_));
    if (!options_.save.empty()) save();
  }

  void keep_finished_training() {
    if (checkpointer_) complete_checkpoint();
    if (options_.save.empty()) return;
    save();
    outputs_.publish();
    note("training had finished, so its weights are saved in {}", options_.save);
  }

  void score() {
    if (std::exchange(scored_step_, state_.step) != state_.step)
      scores_ = evaluator_->score(engine_);
  }

  void evaluate() {
    if (std::exchange(logged_step_, state_.step) == state_.step) return;
    mllog_.start_evaluation(state_.step);
    score();
    metrics_.append(state_.step, scores_);
    tensorboard_.append(state_.step, scores_);
    print(describe(state_.step, scores_) + "\n");
    mllog_.end_evaluation(state_.step, scores_);
  }

  bool is_checkpoint_step() const {
    const int64_t every = options_.checkpoint.every;
    return checkpointer_ && every > 0 && state_.step % every == 0;
  }

  /// Right after a checkpoint, stopping costs no second one.
  bool must_stop() const {
    return stop_signal_ && stop_signal_->is_agreed(state_.step, is_checkpoint_step());
  }

  void checkpoint() {
    metrics_.sync();
    checkpointer_->save(state_, engine_.devices());
  }

  void complete_checkpoint() {
    checkpoint();
    checkpointer_->finish();
  }

  void finish_trace() {
    outputs_.add(trace_->stage(options_.trace));
    print(trace_->summary());
  }

  /// To standard output, unless another output is there.
  void print(const std::string& text) const {
    const auto takes_stdout = [](const std::string& path) {
      return standard_descriptor(path) == STDOUT_FILENO;
    };
    std::FILE* out =
        takes_stdout(options_.metrics) || takes_stdout(options_.stats) ? stderr : stdout;
    if (world_.process() != 0) return;
    // The progress line may lie there.
    if (isatty(fileno(out)) != 0 && isatty(STDERR_FILENO) != 0) std::fputs("\x1b[K", out);
    std::fputs(text.c_str(), out);
    std::fflush(out);
  }

  void stage_first_step() {
    if (!options_.stats.empty()) outputs_.stage_text(options_.stats, stepper_.stats());
    if (!options_.save_gradients.empty()) {
      outputs_.add(stage(options_.save_gradients, Contents::gradients));
    }
  }

  void save() {
    const bool is_trained = state_.step > 0 || !options_.init.empty();
    std::unique_ptr<AtomicFile> file =
        stage(saved_weights_path(program_, options_),
              is_trained ? Contents::parameters : Contents::initial_parameters);
    if (needs_export(program_, options_)) {
      from_first(world_, "exporting the weights", [&] {
        file = export_weights(program_, options_, file->temporary(), weights_.get(), world_);
        return "";
      });
    }
    outputs_.add_weights(std::move(file));
  }

  std::unique_ptr<AtomicFile> stage(const std::string& path, Contents contents) {
    std::vector<StagedVariables> staged;
    staged.push_back(stage_variables(program_, contents, path, engine_.devices(), world_));
    Flush(staged, world_).finish();
    return std::move(staged[0].file);
  }

  const Program& program_;
  Options& options_;
  World& world_;
  int64_t batch_, last_step_;
  Mllog mllog_;
  std::unique_ptr<StopSignal> stop_signal_;
  std::unique_ptr<Dataset> data_;               ///< Null if no step needs any.
  std::unique_ptr<Checkpointer> checkpointer_;  ///< Null, like `stop_signal_`, without a folder.
  std::unique_ptr<Evaluator> evaluator_;        ///< Null without data to evaluate.
  std::unique_ptr<GivenWeights> weights_;       ///< Null without --init, and once no longer needed.
  Outputs outputs_;
  Metrics metrics_;
  TensorBoard tensorboard_;
  Engine engine_;
  Stepper stepper_;
  std::optional<Trace> trace_;
  JobState state_;
  Scores scores_{};
  int64_t scored_step_ = -1, logged_step_ = -1;
};

}  // namespace

int run_job(const Program& program, Target& target, Options options, World& world) {
  const DiskProgress disk_progress(world);
  check_outputs_outside_data(options);
  return Job(program, target, options, world).run();
}

}  // namespace meshc::runtime
