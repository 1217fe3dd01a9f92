// All the memory in which a data set's tables are decoded and its examples made.
#pragma once

#include <cstdint>
#include <functional>
#include <mutex>
#include <vector>

#include "runtime/data/sources/source.h"
#include "runtime/data/tables/run_cache.h"
#include "runtime/data/tables/table_reader.h"

namespace meshc::runtime {

/// A whole row for each input.
using Example = std::vector<std::vector<int32_t>>;

class Workspace {
 public:
  /// It keeps that many decoded values.
  Workspace(const std::vector<Input>& inputs, int64_t kept_values)
      : inputs_(inputs), runs_(kept_values) {}

  /// Copies from the example that `make` gives, which is kept for the next call. For any thread.
  void read(const Source& source, int input, SampleKey sample, int64_t first, int64_t count,
            void* out, const std::function<void(Example&)>& make);

  std::unique_lock<std::mutex> lock() { return std::unique_lock(mutex_); }

  // The others are for `make`, for a holder of the lock, and for scans.

  RunCache& runs() { return runs_; }
  /// Only one table at a time holds handles and buffers.
  void switch_to(TableReader& reader);
  Example& blank_example();

 private:
  const std::vector<Input>& inputs_;
  std::mutex mutex_;
  RunCache runs_;
  TableReader* active_ = nullptr;
  Example example_;
  const Source* example_source_ = nullptr;
  SampleKey example_sample_;
};

}  // namespace meshc::runtime
