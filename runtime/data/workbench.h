// All the memory in which a data set's tables are decoded and its examples made.
#pragma once

#include <cstdint>
#include <functional>
#include <mutex>
#include <vector>

#include "runtime/data/source.h"
#include "runtime/data/table_reader.h"

namespace meshc::runtime {

/// A block holds about this many values. It is part of the order of the rows.
inline constexpr int64_t kBlockValues = 1 << 15;

/// A whole row for each input.
using Example = std::vector<std::vector<int32_t>>;

class Workbench {
 public:
  using Block = std::vector<int32_t>;

  Workbench(const std::vector<Input>& inputs, bool mixes_blocks);

  /// Copies from the example that `make` gives, which is kept for the next call. For any thread.
  void read(const Source& source, int input, Pick pick, int64_t first, int64_t count, void* out,
            const std::function<void(Example&)>& make);

  std::unique_lock<std::mutex> lock() { return std::unique_lock(mutex_); }

  // The others are for `make`, for a holder of the lock, and for scans.

  /// Valid until the next call. `decode` appends to an empty block.
  const Block& block(const Source& source, int64_t number,
                     const std::function<void(Block&)>& decode);
  /// Only one table at a time holds handles and buffers.
  void turn_to(TableReader& reader);
  Example& blank_example();

 private:
  struct Slot {
    const Source* source = nullptr;
    int64_t number = 0, last_use = 0;
    Block block;
  };

  const std::vector<Input>& inputs_;
  size_t slot_count_;
  std::mutex mutex_;
  std::vector<Slot> slots_;
  int64_t uses_ = 0;
  TableReader* active_ = nullptr;
  Example example_;
  const Source* example_source_ = nullptr;
  Pick example_pick_;
};

}  // namespace meshc::runtime
