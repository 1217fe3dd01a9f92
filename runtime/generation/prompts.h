// The rows of --data, as prompts.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "runtime/data/tables/table_reader.h"
#include "runtime/data/text/conversions.h"
#include "runtime/decoding/decoder.h"

namespace meshc::runtime {

/// The columns that a prompt of ids may have, as inputs for the readers.
std::vector<Input> prompt_inputs(const Decoding& decoding);

class PromptRows {
 public:
  /// Checks every row. All processes call this. Keeps references to its arguments.
  PromptRows(const Decoding& decoding, const DecodingSettings& settings, const DataOptions& options,
             World& world);

  /// Without those of the tokenizer. Empty for synthetic rows.
  const std::vector<std::string>& files() const { return files_; }
  /// Of all the rows' ids.
  uint64_t digest() const { return digest_; }

  /// Rows are numbered from 0 through all files.
  std::optional<Prompt> next();

 private:
  void open(const std::string& path);
  std::vector<int32_t> read_ids();
  std::vector<int32_t> draw_ids() const;

  const Decoding& decoding_;
  const DecodingSettings& settings_;
  const DataOptions& options_;
  /// Text gives only the ids.
  std::vector<Input> inputs_, text_inputs_;
  std::vector<std::string> files_;
  Conversions conversions_;
  uint64_t digest_ = 0;

  std::unique_ptr<TableReader> reader_;
  size_t opened_files_ = 0;
  int64_t row_ = 0, row_in_file_ = 0;
};

}  // namespace meshc::runtime
