// Which bytes of the arena are taken at which steps of the schedule.
#pragma once

#include <cstdint>
#include <map>
#include <vector>

namespace meshc {

/// A segment tree over the steps, so that a buffer meets a few merged runs of taken bytes rather
/// than every buffer that was placed before it.
class Occupancy {
 public:
  explicit Occupancy(int64_t steps);

  /// Takes the lowest `bytes` that are free from step `first` to step `last`, and gives their
  /// offset.
  int64_t takeLowest(int64_t bytes, int64_t first, int64_t last);

 private:
  /// The end of each run of bytes, by its start. No two runs touch.
  using Runs = std::map<int64_t, int64_t>;
  struct Node {
    /// Of the buffers whose lives this node is one piece of, and of those and all below it.
    Runs throughout, atSomeStep;
  };

  static void add(Runs& runs, int64_t begin, int64_t end);

  size_t leaves;
  /// Node i has the children 2i and 2i + 1.
  std::vector<Node> nodes;
};

}  // namespace meshc
