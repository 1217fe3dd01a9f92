// Which of a model's inputs take text, and which files hold it.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "runtime/data/formats/table.h"
#include "runtime/data/sources/source.h"

namespace meshc::runtime {

struct TextInputs {
  /// An encoder is a classifier without a label for each row.
  enum class Model : uint8_t { decoder, encoder_decoder, masked, classifier, encoder };

  /// Keeps pointers into `inputs`.
  explicit TextInputs(const std::vector<Input>& inputs);

  /// Whether a table with these columns is to be tokenized. Ids come first.
  bool is_text(const std::vector<Column>& columns, const DataOptions& options) const;
  /// The columns that --column names, by their use among `kTextColumns`.
  std::map<std::string, std::string> named_columns(const DataOptions& options) const;

  Model model = Model::decoder;
  /// The first is null if the model takes no text. Any other may be.
  const Input *tokens = nullptr, *labels = nullptr, *mask = nullptr, *segments = nullptr;
  /// Of a decoder that compares two answers, whose `tokens` and `labels` are the chosen one's.
  const Input *rejected_tokens = nullptr, *rejected_labels = nullptr;
};

/// The one that --tokenizer names, or in which its file lies. Empty without that flag.
std::string tokenizer_folder(const DataOptions& options);

/// That of --tokenizer, or else of --init. Empty if there is none.
std::string tokenizer_json(const DataOptions& options);

}  // namespace meshc::runtime
