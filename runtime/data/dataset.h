// All the data as one stream of rows, which no mesh changes.
#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "runtime/base/program.h"
#include "runtime/data/shuffle/block_shuffle.h"
#include "runtime/data/shuffle/running_totals.h"
#include "runtime/data/sources/source.h"

namespace meshc::runtime {

class OpenFiles;
class World;

/// Reading changes nothing: a step's number says where in the stream it stands.
class Dataset {
 public:
  /// Checks every file's structure, and the first values. Keeps a reference to `inputs`. With a
  /// world, all its processes call this, and share the work. Only training uses `seed`.
  Dataset(const std::vector<Input>& inputs, const DataOptions& options, uint64_t seed,
          Pass pass = Pass::training, World* world = nullptr);
  /// Of files that have all been added and scanned.
  Dataset(std::unique_ptr<OpenFiles> files, uint64_t seed);
  ~Dataset();

  const std::vector<std::string>& files() const { return files_; }
  /// Of the tokenizer: the files, and what examples depend on. Empty if they depend on none.
  std::vector<std::string> tokenizer_files() const;
  std::string tokenizer_digest() const;
  /// A classifier's labels by id, the same for every pass of a job. Empty unless the data is text
  /// whose labels are names.
  std::vector<std::string> label_names() const;

  /// The rows that a step takes; 0 if no input has any.
  int64_t batch_size() const;
  /// Of one epoch, or of the whole of another pass.
  int64_t rows() const { return std::min(rows_.total(), most_rows_); }
  /// In which of the files' rows that one starts, counting from 0 through all files, skipped rows
  /// included.
  int64_t source_row(int64_t row) const;
  int64_t source_rows() const { return file_rows_.total(); }
  /// Whether rows to predict were taken without labels.
  bool lacks_labels() const;
  /// Whether the input gets data, and not just padding.
  bool reads(const std::string& input) const;

  /// How many rows of the stream are behind a job that has taken `step` steps.
  int64_t position_after(int64_t step) const { return shift_ + step * batch_size(); }
  /// Makes the step after `step` go on from there. The epochs that start before
  /// `unstratified_until` mix whole blocks, as they did in the job that began them.
  void seek(int64_t step, int64_t position, int64_t unstratified_until);
  int64_t unstratified_until() const { return unstratified_until_; }

  /// Elements [first, first + count) of `inputs[input]` for one example of a step, counted from 1.
  /// Past the end of a pass that is not training, the last row repeats with no label that counts.
  void read(int input, int64_t step, int64_t example, int64_t first, int64_t count,
            void* out) const;
  /// Held while a thread reads a batch, it keeps others from displacing the blocks that it needs.
  std::unique_lock<std::mutex> lock_batch() const;

 private:
  void seed_streams(uint64_t seed);
  void open_mixture(const DataOptions& options, uint64_t seed, World* world);
  /// Its own, or those of each part of a mixture.
  std::vector<OpenFiles*> opened() const;
  void take_sources();
  void count_rows();
  void prepare_shuffles(ShuffleSpec spec);
  void report_what_is_left_out() const;
  void check_fixed_input(int input) const;
  void check_first_rows() const;
  uint64_t epoch_key(int64_t position) const;
  /// Null if all rows are equally cheap to read.
  BlockShuffle* shuffle_at(int64_t position) const;
  void prefetch_buffer(int64_t position) const;
  int64_t row_at(int64_t position) const;
  /// Another row of the same source as `own`, which is at `position`, unless it has just one.
  int64_t other_row(int64_t position, RunningTotals::Place own) const;

  const std::vector<Input>& inputs_;
  Pass pass_;
  std::unique_ptr<OpenFiles> open_;              ///< Null for synthetic data and for a mixture.
  std::vector<std::unique_ptr<Dataset>> parts_;  ///< Of a mixture.
  std::vector<std::string> files_;
  std::vector<std::unique_ptr<Source>> sources_;
  int64_t most_rows_ = INT64_MAX;
  RunningTotals rows_, file_rows_;  ///< By source.
  bool reads_blocks_ = false, draws_pairs_ = false;
  bool shuffle_ = false;
  /// The first serves where one shuffle buffer holds all blocks, and for the random sentences of a
  /// pass that does not shuffle. The second is null then.
  std::unique_ptr<BlockShuffle> block_shuffle_, stratified_shuffle_;
  int64_t unstratified_until_ = 0;
  int processes_ = 1;
  mutable int64_t prefetched_until_ = 0;  ///< A position, guarded by `batch_mutex_`.
  uint64_t shuffle_stream_ = 0, noise_stream_ = 0;
  int64_t shift_ = 0;  ///< Not 0 once a job has changed its batch size or its data.
  mutable std::mutex batch_mutex_;
};

/// Whether the pass reads the paths of --mix, and not those of --eval-data.
inline bool is_mixture(const DataOptions& options, Pass pass) {
  return !options.weights.empty() && (pass == Pass::training || options.eval_fraction > 0);
}

/// Throws unless all inputs that have examples have as many.
void check_batch_sizes(const std::vector<Input>& inputs);

}  // namespace meshc::runtime
