#include "runtime/training/evaluator.h"

#include "runtime/base/messages.h"
#include "runtime/client/batches.h"
#include "runtime/client/predictions.h"

namespace meshc::runtime {

bool only_predicts(const Options& options) {
  return !options.evaluation.predict.empty() && options.steps == 0 && !options.evaluation.goal;
}

Evaluator::Evaluator(const Program& program, const Options& options, World& world)
    : function_(evaluation_of(program)),
      options_(options),
      world_(world),
      predicted_(options.evaluation.predict.empty() ? nullptr : open(Pass::prediction)) {
  try {
    // Else --tokenizer would draw labels for rows that are masked already.
    if (only_predicts(options) && predicted_->lacks_labels()) fail("they have no labels");
    scored_ = open(Pass::evaluation);
  } catch (const Error& error) {
    if (!only_predicts(options)) throw;
    note("the rows are predicted but not evaluated: {}", error.what());
  }
  if (!options.evaluation.paths.empty()) confirm_same_rows("--eval-data", data(), world);
}

std::unique_ptr<Dataset> Evaluator::open(Pass pass) const {
  DataOptions options = options_.data;
  if (!options_.evaluation.paths.empty()) options.paths = options_.evaluation.paths;
  return open_rows(function_, options, pass, world_);
}

void Evaluator::rehearse(Engine& engine) const {
  engine.run(function_.name, [&](Invocation& call) {
    for (const Dataset* data : {scored_.get(), predicted_.get()}) {
      if (data == nullptr) continue;
      for (int64_t batch = 0; batch * data->batch_size() < data->rows(); ++batch) {
        feed(call, *data, batch + 1);
        world_.report_progress();
      }
    }
  });
}

Scores Evaluator::score(Engine& engine) const {
  Scores scores{scored_->rows()};
  run_batches(engine, function_, *scored_, [&](const Batch& batch, Invocation& call) {
    const bool is_last = batch.first + batch.examples == scores.examples;
    if (!is_last || call.rank() != engine.devices().first_rank()) return;
    for (const Output& metric : outputs_of(function_, Output::Kind::metric)) {
      scores.metrics.push_back({metric.name, call.read_scalar(metric), metric.better});
    }
  });
  return scores;
}

std::unique_ptr<AtomicFile> Evaluator::predict(Engine& engine) const {
  return stage_predictions(engine, function_, *predicted_, options_.evaluation.predict);
}

}  // namespace meshc::runtime
