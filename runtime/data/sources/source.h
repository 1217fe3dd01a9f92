// Where rows of data come from.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "runtime/base/program.h"
#include "runtime/base/tensors/slice.h"

namespace meshc::runtime {

/// The word that --data takes in place of paths.
inline constexpr const char* kSynthetic = "synthetic";

/// The columns of text, which --column may rename as it does an input's.
inline constexpr std::array kTextColumns{"text",       "text_pair", "label",  "prompt",
                                         "completion", "messages",  "chosen", "rejected"};

struct DataOptions {
  /// The folder of --init, if any.
  std::string model_folder;
  /// The JSON file whose `label2id` numbers the labels that the weights have learned. May be
  /// absent.
  std::string label_file;
  std::vector<std::string> paths;
  /// Of --data or --mix. They stay when those of an evaluation take the place of `paths`.
  std::vector<std::string> training_paths;
  /// Of --mix, by training path.
  std::vector<double> weights;
  /// The column or tensor that feeds an input, where the names differ.
  std::map<std::string, std::string> columns;
  std::string tokenizer;
  /// Of a .bin that does not state it, by NumPy's name.
  std::string token_type;
  bool bytes = false;
  bool shuffle = true;
  bool truncate = false;
  /// Either takes the place of the job.
  bool check = false;
  int64_t printed_examples = 0;
  /// This share of the rows is left out of training, and is all that the other passes see.
  double eval_fraction = 0;
  /// Of --eval-data, whose files training leaves out of its folders.
  std::vector<std::string> eval_paths;
  /// Inputs that get padding in place of data, since nothing that the pass writes reads them.
  std::set<std::string> unread_inputs;
  /// Unless it is 0, the other passes end after this many rows.
  int64_t eval_rows = 0;
  /// No other pass reads these files, and so reports on them.
  bool only_predicts = false;
  /// What generating takes the rows for: a chat's prompt goes through the template.
  enum class Prompts : uint8_t { none, plain, chats };
  Prompts prompts = Prompts::none;

  /// Whether --column names a column of text.
  bool names_text() const {
    return std::ranges::any_of(kTextColumns,
                               [&](const char* use) { return columns.contains(use); });
  }
  /// Such a choice of prompts goes before any ids that a file has too.
  bool prefers_text() const { return prompts != Prompts::none && names_text(); }
  bool reads(const Input& input) const { return !unread_inputs.contains(input.name); }
  const std::string& column_for(const Input& input) const {
    const auto given = columns.find(input.name);
    return given == columns.end() ? input.name : given->second;
  }
};

/// Only training shuffles and wraps around.
enum class Pass : uint8_t { training, evaluation, prediction };

/// The position of the first input with this part, or -1.
inline int input_for(const std::vector<Input>& inputs, Role::Part part) {
  const auto found =
      std::ranges::find(inputs, part, [](const Input& input) { return input.role.part; });
  return found == inputs.end() ? -1 : static_cast<int>(found - inputs.begin());
}

/// Whether the model was built with --pack.
inline bool takes_packed_rows(const std::vector<Input>& inputs) {
  return input_for(inputs, Role::Part::positions) >= 0;
}

/// In place of the length of an example that shares its row with no other.
inline constexpr int64_t kWholeRow = INT32_MAX;

/// One of a source's rows, and the key of whatever is drawn at random to make it.
struct SampleKey {
  int64_t row = 0;
  uint64_t key = 0;
  /// A random row of the same source, for a pair of sentences that do not follow each other.
  int64_t other_row = 0;

  bool operator==(const SampleKey&) const = default;
};

/// Numbered rows, each with values for every input. An input without examples has only row 0.
class Source {
 public:
  virtual ~Source() = default;

  virtual int64_t rows() const = 0;
  /// Elements [first, first + count) of a row of `inputs[input]`, in that input's type. Throws
  /// rather than give a value that the input may not hold. All devices' threads call it at once.
  virtual void read(int input, SampleKey sample, int64_t first, int64_t count, void* out) const = 0;

  /// How many of the row's tokens come before its padding.
  virtual int64_t length_of(int64_t /*row*/) const { return kWholeRow; }

  /// The number of the files' row in which `row` starts, and how many the files have.
  virtual int64_t file_row(int64_t row) const { return row; }
  virtual int64_t file_rows() const { return rows(); }
  /// Those at the end of a stream, which fill no example.
  virtual int64_t unused_tokens() const { return 0; }

  /// What one read takes from the files. Blocks have all been checked by a scan.
  enum class Access : uint8_t { by_values, by_examples, by_blocks };
  virtual Access access() const { return Access::by_values; }

  /// Unless they are read by values, rows form runs, each of which is decoded as a whole.
  virtual int64_t runs() const { return 0; }
  /// Also of the run after the last.
  virtual int64_t first_row_of(int64_t /*run*/) const { return 0; }
  /// Decodes the run of this row, which will soon be read.
  virtual void prefetch(int64_t /*row*/) const {}
};

// Each source keeps a reference to `inputs`.
std::unique_ptr<Source> open_safetensors(const std::string& path, const std::vector<Input>& inputs,
                                         const DataOptions& options, Pass pass);
std::unique_ptr<Source> open_synthetic(const std::vector<Input>& inputs, uint64_t seed,
                                       int64_t rows);

}  // namespace meshc::runtime
