// The files that a job writes. All but the metrics appear together, once the job has succeeded.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/base/files/atomic_file.h"
#include "runtime/training/options.h"

namespace meshc::runtime {

/// A job that resumes must find the data as it was, without its own files among it.
void check_outputs_outside_data(const Options& options);

class Outputs {
 public:
  /// Throws unless every output can be written and is neither one of `inputs` nor another output.
  /// `data`, which may be null, names a classifier's labels. All processes make every call.
  Outputs(const Program& program, const Options& options, const Dataset* data,
          const std::vector<std::string>& inputs, World& world);

  /// A file for `publish`.
  void add(std::unique_ptr<AtomicFile> file);
  /// Likewise, for the weights of --save, which bring the folder's other files and replace its
  /// shards.
  void add_weights(std::unique_ptr<AtomicFile> file);
  /// A file with process 0's text. A pipe or a standard stream gets it at once.
  void stage_text(const std::string& path, std::string_view text);
  void publish();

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

  void remove_stale_weights() const;

  World& world_;
  std::string saved_folder_;
  std::map<std::string, std::string> saved_texts_;  ///< In process 0.
  bool saves_adapter_;
  std::vector<std::string> stale_shards_;
  bool has_weights_ = false;
  NewFolders new_folders_;
  std::vector<std::unique_ptr<AtomicFile>> staged_;  ///< Only process 0 keeps them.
};

}  // namespace meshc::runtime
