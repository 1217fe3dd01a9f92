// How examples are made from what a table holds, as the inputs' roles ask.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "runtime/data/recipes/tokenizer.h"
#include "runtime/data/sources/holdout.h"
#include "runtime/data/sources/source.h"
#include "runtime/data/tables/table_reader.h"
#include "runtime/data/tables/workspace.h"

namespace meshc::runtime {

class StreamRecipe;

/// Tokenizers write this column beside rows that they may have padded.
inline constexpr const char* kMaskColumn = "attention_mask";

/// TRL writes the lengths of a packed row's documents in this one.
inline constexpr const char* kSequenceLengths = "seq_lengths";

/// What all of a data set's files are read with.
struct DataContext {
  DataContext(const std::vector<Input>& inputs, const DataOptions& options, Pass pass);
  ~DataContext();

  Role::Task task() const;
  /// Whether rows without labels are predicted as they stand. Held-out ones are made as in
  /// training.
  bool draws_no_labels() const { return pass == Pass::prediction && options.eval_fraction == 0; }
  /// Rows that are predicted as they stand each keep a row of the output.
  bool packs() const { return takes_packed_rows(inputs) && !draws_no_labels(); }
  bool shuffles() const { return options.shuffle && pass == Pass::training; }
  /// Throws without a tokenizer, saying that `reader` lacks the labels.
  const Tokenizer& tokenizer_for(const TableReader& reader);
  /// Says it once.
  void note_once(const std::string& topic, const std::string& text);

  const std::vector<Input>& inputs;
  DataOptions options;
  Pass pass;
  std::unique_ptr<Tokenizer> tokenizer;
  Workspace workspace;
  std::vector<std::string> topics;
  /// Null unless a file holds a stream of tokens.
  std::unique_ptr<StreamRecipe> stream_recipe;
  /// Whether labels were made with the tokenizer's special tokens.
  bool uses_tokenizer = false;
  /// Whether a file's rows were taken without labels.
  bool lacks_labels = false;
  /// Whether a loss mask was applied to a file's rows.
  bool masks_labels = false;
};

/// Makes examples from one row of a table.
class RowRecipe {
 public:
  virtual ~RowRecipe() = default;

  /// How many examples the row gives; 0 skips it.
  virtual int64_t count(const Row& row) const = 0;
  /// Writes one of them over padding. Throws if the row is bad.
  virtual void make(const Row& row, int64_t index, uint64_t key, Example& example) const = 0;
  /// How many of that example's tokens come before its padding.
  virtual int64_t length_of(const Row& /*row*/, int64_t /*index*/) const { return kWholeRow; }
  /// Making this many of them shows any fault of the row.
  virtual int64_t examples_to_check(const Row& row) const { return count(row); }
  /// Whether `count` is 0 because the row belongs to another pass.
  virtual bool is_left_out(int64_t /*row*/) const { return false; }
  /// Whether it is 0 because --truncate cuts off all of the row's labels that count.
  virtual bool loses_its_labels(const Row& /*row*/) const { return false; }
  virtual std::string needs() const { return "an example needs a value in each column"; }
};

// Each chooses its columns, and keeps a reference to both arguments.
std::unique_ptr<RowRecipe> padded_rows(TableReader& reader, DataContext& context);
std::unique_ptr<RowRecipe> document_rows(TableReader& reader, DataContext& context);
std::unique_ptr<RowRecipe> sentence_rows(TableReader& reader, DataContext& context);
std::unique_ptr<RowRecipe> event_rows(TableReader& reader, DataContext& context,
                                      const Split& split);

/// Whether the table has rows for `sentence_rows`, and not just tokens.
bool has_sentence_rows(const TableReader& reader, const DataContext& context);

/// Tokens, cut into numbered pieces of one length.
class Pieces {
 public:
  virtual ~Pieces() = default;
  virtual void read_piece(int64_t piece, int32_t* out) const = 0;
};

/// Makes an example from one piece of a stream of tokens.
class StreamRecipe {
 public:
  virtual ~StreamRecipe() = default;

  virtual int64_t piece_length() const = 0;
  /// Writes over padding.
  virtual void make(const Pieces& pieces, SampleKey sample, Example& example) const = 0;
};

std::unique_ptr<StreamRecipe> joined_documents(const DataContext& context);
std::unique_ptr<StreamRecipe> sentence_pairs(const DataContext& context,
                                             const Tokenizer& tokenizer);
std::unique_ptr<StreamRecipe> corrupted_spans(const DataContext& context,
                                              const Tokenizer& tokenizer);

}  // namespace meshc::runtime
