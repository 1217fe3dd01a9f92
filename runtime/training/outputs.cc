#include "runtime/training/outputs.h"

#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <system_error>
#include <utility>

#include "runtime/base/files/disk_progress.h"
#include "runtime/base/files/log_file.h"
#include "runtime/base/files/mapped_file.h"
#include "runtime/base/files/paths.h"
#include "runtime/base/files/shared_file.h"
#include "runtime/base/messages.h"
#include "runtime/base/tensors/stored.h"
#include "runtime/base/together.h"
#include "runtime/client/checkpoints/folder.h"
#include "runtime/client/input_files.h"
#include "runtime/client/output_files.h"
#include "runtime/data/data_files.h"
#include "runtime/data/dataset.h"
#include "runtime/data/text/text_inputs.h"
#include "runtime/engine/weights/config.h"
#include "runtime/engine/weights/shards.h"
#include "runtime/training/export.h"

namespace meshc::runtime {
namespace {

void prove_text_writable(const std::string& path) {
  if (is_stream(path)) {
    LogFile::prove_writable(path);
  } else {
    AtomicFile::prove_writable(path);
  }
}

/// The files of --init that belong with the weights, but with the tokenizer that the job has used.
std::map<std::filesystem::path, std::string> companions(const Options& options) {
  std::map<std::filesystem::path, std::string> by_name;
  const std::string tokenizer = tokenizer_folder(options.data);
  const auto is_of_tokenizer = [](const std::filesystem::path& file) {
    return file.filename() != "generation_config.json";
  };
  for (const std::filesystem::path file : companion_files(options.init)) {
    if (tokenizer.empty() || !is_of_tokenizer(file)) by_name[file.filename()] = file;
  }
  for (const std::filesystem::path file : companion_files(tokenizer)) {
    if (is_of_tokenizer(file)) by_name[file.filename()] = file;
  }
  if (const std::string own = tokenizer_json(options.data); !own.empty())
    by_name["tokenizer.json"] = own;
  return by_name;
}

/// What --save writes beside the tensors, by path.
std::map<std::string, std::string> texts_saved(const Program& program, const Options& options,
                                               const Dataset* data) {
  std::map<std::string, std::string> texts;
  if (options.save.empty()) return texts;
  const std::vector<std::string> labels = label_names(options, data);
  if (options.saves_adapter(program)) {
    texts[adapter_config_path(options.save)] = adapter_config_text(program, options.init);
    if (!labels.empty()) texts[adapter_labels_path(options.save)] = labels_text(labels);
  } else if (!program.config.empty()) {
    texts[config_path(options.save)] = config_text(program.config, labels);
  }
  for (const auto& [name, file] : companions(options)) {
    const std::string copy = options.save / name;
    if (std::error_code absent; !std::filesystem::equivalent(file, copy, absent))
      texts[copy] = MappedFile(file).bytes();
  }
  return texts;
}

/// But for the texts of --save.
std::vector<OutputFile> files_written(const Program& program, const Options& options) {
  std::vector<OutputFile> outputs{
      {"--metrics", options.metrics, LogFile::prove_writable},
      {"--stats", options.stats, prove_text_writable},
      {"--save-gradients", options.save_gradients, AtomicFile::prove_writable, true},
      {"--predict", options.evaluation.predict, AtomicFile::prove_writable, true},
      {"--trace", options.trace, AtomicFile::prove_writable, true}};
  std::erase_if(outputs, [](const OutputFile& output) { return output.path.empty(); });
  if (!options.save.empty()) {
    outputs.push_back(
        {"--save", saved_weights_path(program, options), AtomicFile::prove_writable, true});
  }
  return outputs;
}

void check_save_folder(const std::string& folder, bool saves_adapter) {
  if (!saves_adapter && std::filesystem::exists(adapter_config_path(folder)))
    fail(
        "{} holds an adapter, which transformers would apply to the saved weights; choose another "
        "folder for --save",
        folder);
  if (saves_adapter && holds_weights(folder))
    fail(
        "{} holds whole weights, beside which an adapter would be overlooked; choose another "
        "folder for --save",
        folder);
  if (!is_checkpoint(folder)) return;
  fail("--save would overwrite the weights of the checkpoint {}; choose another folder", folder);
}

}  // namespace

void check_outputs_outside_data(const Options& options) {
  if (options.checkpoint.dir.empty()) return;
  for (const auto& [flag, path] : {std::pair{"--checkpoint-dir", options.checkpoint.dir},
                                   {"--metrics", options.metrics},
                                   {"--tensorboard", options.tensorboard},
                                   {"--save", options.save},
                                   {"--save-gradients", options.save_gradients},
                                   {"--predict", options.evaluation.predict},
                                   {"--stats", options.stats},
                                   {"--trace", options.trace}}) {
    for (const auto& [source, folders] : options.data_paths()) {
      for (const std::string& folder : folders) {
        if (path.empty() || folder == kSynthetic || !would_be_listed(path, folder)) continue;
        fail(
            "{} {} is within {} {}, so the job would take it for data when it resumes; choose a "
            "path outside",
            flag, path, source, folder);
      }
    }
  }
}

void Outputs::NewFolders::create(const std::string& path) {
  namespace fs = std::filesystem;
  const fs::path innermost = resolve(path);
  for (fs::path folder = innermost; !fs::exists(folder); folder = folder.parent_path()) {
    innermost_first_.push_back(folder);
  }
  std::error_code error;
  fs::create_directories(innermost, error);
  if (error) fail_on_file("create the folder", path, error.value());
}

Outputs::NewFolders::~NewFolders() {
  for (const std::string& folder : innermost_first_) ::rmdir(folder.c_str());
}

Outputs::Outputs(const Program& program, const Options& options, const Dataset* data,
                 const std::vector<std::string>& inputs, World& world)
    : world_(world), saved_folder_(options.save), saves_adapter_(options.saves_adapter(program)) {
  const std::vector<OutputFile> outputs = files_written(program, options);
  from_first(world, "checking the outputs", [&] {
    // First, because other outputs may lie in it.
    if (!options.save.empty()) {
      new_folders_.create(options.save);
      if (!saves_adapter_) stale_shards_ = shard_files(options.save);
    }
    std::vector<OutputFile> changed = outputs;
    saved_texts_ = texts_saved(program, options, data);
    for (const auto& [path, text] : saved_texts_)
      changed.push_back({"--save", path, prove_text_writable});
    for (const std::string& shard : stale_shards_) {
      changed.push_back({"--save", shard, check_not_protected});
    }
    check_output_files(changed, inputs, options.checkpoint.dir);
    if (!options.save.empty()) check_save_folder(options.save, saves_adapter_);
    return "";
  });
  for (const OutputFile& output : outputs) {
    if (output.is_shared) stage_together(world, output.path);
  }
}

void Outputs::add(std::unique_ptr<AtomicFile> file) {
  if (world_.process() == 0) staged_.push_back(std::move(file));
}

void Outputs::add_weights(std::unique_ptr<AtomicFile> file) {
  add(std::move(file));
  for (const auto& [path, text] : saved_texts_) stage_text(path, text);
  has_weights_ = !saves_adapter_;
}

void Outputs::stage_text(const std::string& path, std::string_view text) {
  if (world_.process() != 0) return;
  if (is_stream(path)) {
    LogFile(path).append(text);
  } else {
    staged_.emplace_back(std::make_unique<AtomicFile>(path))->write_at(0, text);
  }
}

void Outputs::publish() {
  // The others wait, because a launcher may end the job as soon as one process exits.
  from_first(world_, "publishing the outputs", [&] {
    for (const auto& file : staged_) file->sync();
    for (const auto& file : staged_) file->publish();
    staged_.clear();
    if (std::exchange(has_weights_, false)) remove_stale_weights();
    return "";
  });
}

void Outputs::remove_stale_weights() const {
  for (const std::string& shard : stale_shards_) {
    if (::unlink(shard.c_str()) != 0 && errno != ENOENT) fail_on_file("remove", shard);
    DiskProgress::report();
  }
  if (const std::vector<std::string> foreign = foreign_weights(saved_folder_); !foreign.empty()) {
    note("{} also holds older weights in another format, which stay: {}", saved_folder_,
         list_names(foreign));
  }
}

}  // namespace meshc::runtime
