#include "runtime/training/checkpointer.h"

#include <filesystem>
#include <string_view>
#include <utility>

#include "runtime/base/checksums.h"
#include "runtime/base/files/shared_file.h"
#include "runtime/base/messages.h"
#include "runtime/client/input_files.h"
#include "runtime/engine/weights/config.h"

namespace meshc::runtime {
namespace {

/// A smaller checkpoint is on disk too soon to be worth the risk of losing it to a crash.
constexpr int64_t kLeastBytesInBackground = 64 << 20;

void write_text(const std::string& path, std::string_view text) {
  AtomicFile file(path);
  file.write_at(0, text);
  file.sync();
  file.publish();
}

/// Without one, such a job would pass random weights off as trained ones.
bool needs_checkpoint(const Program& program, const Options& options) {
  if (options.steps > 0) return false;
  // Frozen weights come from --init whether or not there is a checkpoint.
  if (program.has_base() && !options.save.empty()) return true;
  return (!options.save.empty() || options.evaluates()) && options.init.empty();
}

}  // namespace

Checkpointer::Checkpointer(const Program& program, const Options& options, Facts experiment,
                           Dataset* data, World& world)
    : program_(program),
      options_(options),
      experiment_(std::move(experiment)),
      base_(base_facts(program, options, world)),
      data_(data),
      world_(world) {
  open_folder();
  const std::vector<int64_t> steps = list_checkpoints(options.checkpoint.dir, world);
  if (steps.empty() && needs_checkpoint(program, options)) {
    fail("{} holds no checkpoint for --steps 0 to {}; correct --checkpoint-dir, or {}",
         options.checkpoint.dir, options.save.empty() ? "evaluate" : "save",
         options.init.empty() ? "give --init" : "leave it out");
  }
  // Proves, before the first step, that every process can write there.
  stage_together(world, path_of(kManifestFile));
  newest_ = find_newest(options.checkpoint.dir, steps, program, options.run.threads, world,
                        [&](const Checkpoint& checkpoint) { refuse_changes(checkpoint); });
}

void Checkpointer::open_folder() {
  from_first(world_, "opening the checkpoints", [&] {
    if (!needs_checkpoint(program_, options_) || std::filesystem::exists(options_.checkpoint.dir)) {
      folder_.emplace(options_.checkpoint.dir);
    }
    return "";
  });
}

void Checkpointer::refuse_changes(const Checkpoint& checkpoint) const {
  if (const auto others = differences(checkpoint.manifest().base, "there", base_, "here");
      !others.empty()) {
    throw Refusal(fmt::format(
        "{} was trained on other frozen weights: {}; give the same --init, --freeze and --lora, or "
        "choose another --checkpoint-dir",
        checkpoint.path(), fmt::join(others, "; ")));
  }
  const std::vector<std::string> changes = changes_since(checkpoint);
  if (changes.empty() || options_.checkpoint.allow_changes) return;
  throw Refusal(fmt::format(
      "{} is a checkpoint of another experiment: {}; pass --allow-changes to resume all the "
      "same, or choose another --checkpoint-dir",
      checkpoint.path(), fmt::join(changes, "; ")));
}

std::vector<std::string> Checkpointer::changes_since(const Checkpoint& checkpoint) const {
  // --steps 0 needs no data, and only takes the weights out.
  if (options_.steps == 0) return {};
  return differences(checkpoint.manifest().experiment, "there", experiment_, "here");
}

JobState Checkpointer::resume(DeviceThreads& devices) {
  const Checkpoint& checkpoint = *newest_.whole;
  const Manifest& manifest = checkpoint.manifest();
  note("resuming after step {} from {}{}", manifest.step, checkpoint.path(),
       options_.init.empty() || !base_.empty() ? "" : ", which takes precedence over --init");
  for (const std::string& change : changes_since(checkpoint)) note("changed: {}", change);
  devices.run([&](int rank, Device& device) { checkpoint.restore(rank, device); });
  if (data_ != nullptr) {
    const auto saved = manifest.experiment.find("--data");
    const bool is_same =
        saved != manifest.experiment.end() && saved->second == experiment_["--data"];
    data_->seek(manifest.step, is_same ? manifest.data_position : 0,
                is_same ? manifest.unstratified_until : 0);
  }
  saved_step_ = manifest.step;
  return {.step = manifest.step, .loss_scale = {manifest.loss_scale, manifest.loss_scale_streak}};
}

void Checkpointer::save(const JobState& state, DeviceThreads& devices) {
  if (state.step == saved_step_) return;
  finish();
  Manifest manifest{.step = state.step,
                    .data_position = data_ == nullptr ? 0 : data_->position_after(state.step),
                    .unstratified_until = data_ == nullptr ? 0 : data_->unstratified_until(),
                    .loss_scale = state.loss_scale.value,
                    .loss_scale_streak = state.loss_scale.streak,
                    .model = model_facts(program_),
                    .experiment = experiment_,
                    .base = base_};
  const std::string name = from_first(world_, "starting a checkpoint", [&] {
    if (config_.empty() && !program_.config.empty())
      config_ = config_text(program_.config, label_names(options_, data_));
    return folder_->begin();
  });
  int64_t bytes = 0;
  for (const auto& [file_name, contents] : kTensorFiles) {
    staged_.push_back(
        stage_variables(program_, contents, path_of(name + "/" + file_name), devices, world_));
    manifest.checksums[file_name] = staged_.back().checksum;
    bytes += staged_.back().bytes;
  }
  flush_.emplace(staged_, world_, [this, name, manifest] { publish(name, manifest); });
  saved_step_ = state.step;
  if (bytes < kLeastBytesInBackground) finish();
}

void Checkpointer::advance() {
  if (flush_ && flush_->advance()) finish();
}

void Checkpointer::finish() {
  if (flush_) flush_->finish();
  flush_.reset();
  staged_.clear();
}

void Checkpointer::publish(const std::string& name, Manifest manifest) {
  for (const StagedVariables& staged : staged_) staged.file->publish();
  if (!config_.empty()) {
    write_text(config_path(path_of(name)), config_);
    manifest.checksums[kConfigFile] = checksum(config_);
  }
  write_text(path_of(name + "/" + kManifestFile), manifest_text(manifest));
  // These are newer than this one, or of the same step, and must not count among those kept.
  for (const int64_t step : std::exchange(newest_.damaged_steps, {})) folder_->set_aside(step);
  folder_->publish(name, manifest.step);
  folder_->prune(options_.checkpoint.keep);
}

}  // namespace meshc::runtime
