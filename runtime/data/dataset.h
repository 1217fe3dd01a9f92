// All the data as one endless stream of rows, which no mesh changes.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "runtime/data/source.h"
#include "runtime/program.h"

namespace meshc::runtime {

/// The word that --data takes in place of paths.
inline constexpr const char* kSynthetic = "synthetic";

/// Reading changes nothing: a step's number says where in the stream it stands.
class Dataset {
 public:
  /// Checks every file's structure, and the first values. Keeps a reference to `inputs`.
  Dataset(const std::vector<Input>& inputs, const DataOptions& options, uint64_t seed);

  const std::vector<std::string>& files() const { return files_; }
  /// The rows that a step takes; 0 if no input has any.
  int64_t batch_size() const;

  /// How many rows of the stream are behind a job that has taken `step` steps.
  int64_t position_after(int64_t step) const { return shift_ + step * batch_size(); }
  /// Makes the step after `step` go on from there.
  void seek(int64_t step, int64_t position) { shift_ = position - step * batch_size(); }

  /// Elements [first, first + count) of `inputs[input]` for one example of a step, counted from 1.
  void read(int input, int64_t step, int64_t example, int64_t first, int64_t count,
            void* out) const;

 private:
  void add(std::unique_ptr<Source> source);
  void check_batch_sizes() const;
  void check_fixed_input(int input) const;
  void check_first_rows() const;

  const std::vector<Input>& inputs_;
  std::vector<std::string> files_;
  std::vector<std::unique_ptr<Source>> sources_;
  std::vector<int64_t> rows_before_{0};  ///< For each source, and for the end.
  bool shuffle_ = false;
  uint64_t shuffle_stream_;
  int64_t shift_ = 0;  ///< Not 0 once a job has changed its batch size or its data.
};

}  // namespace meshc::runtime
