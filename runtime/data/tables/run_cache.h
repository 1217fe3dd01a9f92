// The runs of rows that were decoded last, in a fixed amount of memory.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <utility>
#include <vector>

namespace meshc::runtime {

class Source;

/// A ring, in which a new run overwrites the oldest: a shuffle is done with one shuffle buffer's
/// runs when it turns to the next.
class RunCache {
 public:
  /// In values. It grows only to hold a few of the largest run.
  explicit RunCache(int64_t capacity) : capacity_(capacity) {}

  /// The values of the run that starts at this row, valid until the next call. `decode` appends
  /// them to an empty vector.
  const int32_t* get(const Source& source, int64_t first_row,
                     const std::function<void(std::vector<int32_t>&)>& decode);

 private:
  /// Where each run starts, counting on through all turns of the ring.
  using Starts = std::map<std::pair<const Source*, int64_t>, int64_t>;

  /// Returns the start.
  int64_t make_room(int64_t size);

  int64_t capacity_;
  std::vector<int32_t> ring_, decoded_;
  int64_t end_ = 0;
  Starts starts_;
  std::deque<Starts::iterator> oldest_first_;
};

}  // namespace meshc::runtime
