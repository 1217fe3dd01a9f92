#include "runtime/training/outputs.h"

#include <unistd.h>

#include <cstddef>
#include <filesystem>
#include <system_error>
#include <utility>

#include "runtime/checkpoints/folder.h"
#include "runtime/data/data_files.h"
#include "runtime/data/dataset.h"
#include "runtime/files/log_file.h"
#include "runtime/files/paths.h"
#include "runtime/files/shared_file.h"
#include "runtime/messages.h"
#include "runtime/together.h"
#include "runtime/weights/stored.h"

namespace meshc::runtime {
namespace {

struct Output {
  std::string flag;
  std::string path;
  void (*prove_writable)(const std::string& path);
  bool is_shared = false;  ///< All processes write it.
};

void prove_text_writable(const std::string& path) {
  if (is_stream(path)) {
    LogFile::prove_writable(path);
  } else {
    AtomicFile::prove_writable(path);
  }
}

std::vector<Output> outputs_of(const Program& program, const Options& options) {
  std::vector<Output> outputs{
      {"--metrics", options.metrics, LogFile::prove_writable},
      {"--stats", options.stats, prove_text_writable},
      {"--save-gradients", options.save_gradients, AtomicFile::prove_writable, true},
      {"--predict", options.evaluation.predict, AtomicFile::prove_writable, true},
      {"--trace", options.trace, AtomicFile::prove_writable, true}};
  std::erase_if(outputs, [](const Output& output) { return output.path.empty(); });
  if (!options.save.empty()) {
    outputs.push_back({"--save", weights_path(options.save), AtomicFile::prove_writable, true});
    if (!program.config.empty()) {
      outputs.push_back({"--save", config_path(options.save), prove_text_writable});
    }
  }
  return outputs;
}

void check_distinct(const std::vector<Output>& outputs, const std::vector<std::string>& inputs) {
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Output& output = outputs[i];
    for (const std::string& input : inputs) {
      if (same_file(output.path, input)) {
        fail("{} would overwrite the input {}; choose another path", output.flag, input);
      }
    }
    if (is_stream(output.path)) continue;
    for (size_t j = 0; j < i; ++j) {
      if (same_file(output.path, outputs[j].path)) {
        fail("{} and {} would both write {}; choose another path for one", outputs[j].flag,
             output.flag, output.path);
      }
    }
  }
}

void check_outside_checkpoints(const Output& output, const std::string& folder) {
  if (folder.empty() || is_stream(output.path) || !belongs_to_checkpoints(output.path, folder))
    return;
  fail("{} would write {}, which belongs to the checkpoints; choose another path", output.flag,
       output.path);
}

}  // namespace

void check_outputs_outside_data(const Options& options) {
  if (options.checkpoint.dir.empty()) return;
  for (const auto& [flag, path] : {std::pair{"--checkpoint-dir", options.checkpoint.dir},
                                   {"--metrics", options.metrics},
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

Outputs::Outputs(const Program& program, const Options& options,
                 const std::vector<std::string>& inputs, World& world)
    : world_(world) {
  const std::vector<Output> outputs = outputs_of(program, options);
  from_first(world, "checking the outputs", [&] {
    // First, because other outputs may lie in it.
    if (!options.save.empty()) new_folders_.create(options.save);
    check_distinct(outputs, inputs);
    for (const Output& output : outputs) {
      check_outside_checkpoints(output, options.checkpoint.dir);
      output.prove_writable(output.path);
    }
    return "";
  });
  for (const Output& output : outputs) {
    if (output.is_shared) stage_together(world, output.path);
  }
}

void Outputs::add(std::unique_ptr<AtomicFile> file) {
  if (world_.process() == 0) staged_.push_back(std::move(file));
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
    return "";
  });
}

}  // namespace meshc::runtime
