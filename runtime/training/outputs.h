// The files that a job writes. All but the metrics appear together, once the job has succeeded.
#pragma once

#include <deque>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/files/atomic_file.h"
#include "runtime/files/log_file.h"
#include "runtime/training/options.h"

namespace meshc::runtime {

class Outputs {
 public:
  /// Throws unless every output can be written and is neither one of `inputs` nor another output.
  Outputs(const Program& program, const Options& options, const std::vector<std::string>& inputs);

  /// A file that `publish` will put at `path`.
  const AtomicFile& stage(const std::string& path);
  /// Likewise, but a pipe or a standard stream gets the text at once.
  void stage_text(const std::string& path, std::string_view text);
  void publish();

  /// The first line replaces an earlier job's metrics.
  void append_metrics(std::string_view line);

 private:
  /// Folders made for --save, which go again if they stay empty.
  class NewFolders {
   public:
    NewFolders() = default;
    NewFolders(const NewFolders&) = delete;
    NewFolders& operator=(const NewFolders&) = delete;
    ~NewFolders();

    void create(const std::string& path);

   private:
    std::vector<std::string> innermost_first_;
  };

  NewFolders new_folders_;
  std::deque<AtomicFile> staged_;
  std::string metrics_path_;
  std::optional<LogFile> metrics_;
};

}  // namespace meshc::runtime
