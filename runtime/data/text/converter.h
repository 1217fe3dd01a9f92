// Makes the cache's entries for files of text, CSV files and gzipped files.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "runtime/base/world.h"
#include "runtime/data/text/cache.h"
#include "runtime/data/text/text_inputs.h"

namespace meshc::runtime {

class Converter {
 public:
  /// Keeps references. If it `predicts`, rows need no labels and stay apart.
  Converter(const std::vector<Input>& inputs, const DataOptions& options, bool predicts);

  /// False too for a file that cannot be opened, of which its reader will say more.
  bool is_needed_for(const std::string& path) const;
  /// The name of each file's entry. Makes those that are missing.
  std::vector<std::string> convert(const std::vector<std::string>& paths, World& world) const;

 private:
  struct Job {
    std::string path;
    /// Of its entry if the helper makes it, without the extension, and if it is only unzipped.
    std::string stem, unzipped;
  };

  bool needs_helper(const std::string& path) const;
  bool tokenizes_plain_text() const;
  /// All that the helper's result depends on, beside the file and the tokenizer.
  std::string settings() const;
  /// Makes the entry, unless the file turns out to need the helper.
  bool unzip(const Job& job, const CacheWork& work) const;

  const std::vector<Input>& inputs_;
  const DataOptions& options_;
  TextInputs text_;
  bool predicts_;
};

/// Those of the tokenizer's files that the helper reads.
std::vector<std::string> files_of_tokenizer(const DataOptions& options);
/// Of their contents.
uint64_t checksum_of_tokenizer(const DataOptions& options);

}  // namespace meshc::runtime
