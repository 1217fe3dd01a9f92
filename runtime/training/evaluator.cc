#include "runtime/training/evaluator.h"

#include <algorithm>
#include <atomic>
#include <cmath>

#include "runtime/base/files/fingerprint.h"
#include "runtime/base/mesh.h"
#include "runtime/base/messages.h"
#include "runtime/base/together.h"
#include "runtime/client/feeder.h"
#include "runtime/training/overflow.h"
#include "runtime/training/prediction_inputs.h"
#include "runtime/training/predictions.h"
#include "runtime/training/statistics.h"

namespace meshc::runtime {
namespace {

double read_float(Device& device, int64_t offset) {
  float value = 0;
  device.read(offset, &value, sizeof value);
  return value;
}

}  // namespace

bool only_predicts(const Options& options) {
  return !options.evaluation.predict.empty() && options.steps == 0 && !options.evaluation.goal;
}

void check_padding_rows(const Evaluation& evaluation, const Dataset& data) {
  if (evaluation.mixes_rows_at.empty() || data.rows() % data.batch_size() == 0) return;
  fail(
      "the {} rows to evaluate do not fill batches of {}, and at {} the model mixes a batch's "
      "rows, so padding rows would count; build with an --eval-batch that divides the rows",
      data.rows(), data.batch_size(), evaluation.mixes_rows_at);
}

Evaluator::Evaluator(const Program& program, const Options& options, World& world)
    : evaluation_(program.evaluation),
      options_(options),
      world_(world),
      fed_{.mesh = program.mesh, .inputs = evaluation_.inputs},
      predicted_(options.evaluation.predict.empty() ? nullptr : open(Pass::prediction)) {
  try {
    // Else --tokenizer would draw labels for rows that are masked already.
    if (only_predicts(options) && predicted_->lacks_labels()) fail("they have no labels");
    scored_ = open(Pass::evaluation);
  } catch (const Error& error) {
    if (!only_predicts(options)) throw;
    note("the rows are predicted but not evaluated: {}", error.what());
  }
  if (world.processes() > 1 && !options.evaluation.paths.empty()) {
    confirm_agreement(world, {{"--eval-data", fingerprint_of(data().files(), world)},
                              {"the number of rows to evaluate", fmt::to_string(data().rows())}});
  }
}

std::unique_ptr<Dataset> Evaluator::open(Pass pass) const {
  DataOptions options = options_.data;
  if (!options_.evaluation.paths.empty()) options.paths = options_.evaluation.paths;
  auto data = std::make_unique<Dataset>(fed_.inputs, options_for_pass(evaluation_, options, pass),
                                        options_.seed, pass, &world_);
  check_padding_rows(evaluation_, *data);
  return data;
}

void Evaluator::rehearse(DeviceThreads& devices) const {
  devices.run([&](int rank, Device& device) {
    for (const Dataset* data : {scored_.get(), predicted_.get()}) {
      if (data == nullptr) continue;
      Feeder feeder(fed_, *data, rank, device);
      for (int64_t batch = 0; batch * data->batch_size() < data->rows(); ++batch) {
        feeder.feed(batch + 1);
        world_.report_progress();
      }
    }
  });
}

Scores Evaluator::score(DeviceThreads& devices) const {
  Scores scores{scored_->rows()};
  run(*scored_, devices, [&](const Batch& batch, int rank, Device& device) {
    if (rank != devices.first_rank() || batch.first + batch.examples < scores.examples) return;
    for (const Metric& metric : evaluation_.metrics) {
      scores.metrics.push_back({metric.name, read_float(device, metric.offset), metric.better});
    }
  });
  return scores;
}

std::unique_ptr<AtomicFile> Evaluator::predict(DeviceThreads& devices) const {
  PredictionFile file(evaluation_, fed_.mesh, *predicted_, options_.evaluation.predict, world_);
  run(*predicted_, devices, [&](const Batch& batch, int rank, Device& device) {
    file.write_share(batch.first, batch.examples, rank, device);
  });
  return file.finish();
}

void Evaluator::run(const Dataset& data, DeviceThreads& devices, const Collect& collect) const {
  const int64_t size = data.batch_size();
  std::atomic<bool> has_overflowed = false;
  devices.run([&](int rank, Device& device) {
    Feeder feeder(fed_, data, rank, device);
    StatisticTotals totals(evaluation_.statistics);
    StepScalars scalars{};
    scalars.data_examples = static_cast<int32_t>(std::min<int64_t>(data.rows(), INT32_MAX));
    std::ranges::copy(coordinates(fed_.mesh, rank), scalars.coordinate);
    for (int64_t first = 0; first < data.rows(); first += size) {
      const Batch batch{first, std::min(size, data.rows() - first)};
      scalars.examples = static_cast<int32_t>(batch.examples);
      device.write(0, &scalars, sizeof scalars);
      feeder.feed(1 + first / size);
      totals.write_to(device);
      device.evaluate();
      // Every device waits, so that one's fault surfaces in the batch that caused it.
      read_float(device, evaluation_.metrics.front().offset);
      totals.add_batch(device);
      // A trace shows training steps alone.
      device.take_intervals();
      if (evaluation_.overflow_offset && read_float(device, *evaluation_.overflow_offset) > 0) {
        has_overflowed = true;
        break;
      }
      collect(batch, rank, device);
      world_.report_progress();
    }
  });
  if (has_overflowed) throw EvaluationOverflow();
}

}  // namespace meshc::runtime
