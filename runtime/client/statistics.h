// The totals that an evaluation's metrics are computed from.
#pragma once

#include <vector>

#include "runtime/base/program.h"
#include "runtime/engine/device/device.h"

namespace meshc::runtime {

/// One device's slices of the statistics, over the batches so far. They are kept as doubles, so
/// that the number of batches does not bear on the rounding.
class StatisticTotals {
 public:
  explicit StatisticTotals(const std::vector<Statistic>& statistics);

  /// Before each batch.
  void write_to(Device& device) const;
  void add_batch(Device& device);

 private:
  const std::vector<Statistic>& statistics_;
  std::vector<std::vector<double>> totals_;
};

}  // namespace meshc::runtime
