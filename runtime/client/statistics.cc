#include "runtime/client/statistics.h"

#include <algorithm>
#include <cmath>

#include "runtime/base/messages.h"

namespace meshc::runtime {
namespace {

using Total = Statistic::Total;

double empty_total(const Statistic& statistic) {
  if (statistic.total == Total::sum) return 0;
  if (statistic.type == Type::i32) return statistic.total == Total::min ? INT32_MAX : INT32_MIN;
  return statistic.total == Total::min ? INFINITY : -INFINITY;
}

double combined(Total total, double x, double y) {
  if (total == Total::sum || std::isnan(x) || std::isnan(y)) return x + y;
  const auto [low, high] = std::minmax(x, y);
  if (total == Total::min) return low;
  if (total == Total::max || std::isinf(high)) return high;
  return high + std::log1p(std::exp(low - high));
}

template <class Element>
void write_as(const Statistic& statistic, const std::vector<double>& totals, Device& device) {
  const std::vector<Element> elements(totals.begin(), totals.end());
  device.write(statistic.total_offset, elements.data(), statistic.elements * sizeof(Element));
}

template <class Element>
void add_as(const Statistic& statistic, std::vector<double>& totals, Device& device) {
  std::vector<Element> elements(totals.size());
  device.read(statistic.offset, elements.data(), statistic.elements * sizeof(Element));
  for (size_t i = 0; i < totals.size(); ++i) {
    totals[i] = combined(statistic.total, totals[i], elements[i]);
  }
}

}  // namespace

StatisticTotals::StatisticTotals(const std::vector<Statistic>& statistics)
    : statistics_(statistics) {
  for (const Statistic& statistic : statistics) {
    totals_.emplace_back(statistic.elements, empty_total(statistic));
  }
}

void StatisticTotals::write_to(Device& device) const {
  for (size_t i = 0; i < totals_.size(); ++i) {
    const auto write = statistics_[i].type == Type::i32 ? write_as<int32_t> : write_as<float>;
    write(statistics_[i], totals_[i], device);
  }
}

void StatisticTotals::add_batch(Device& device) {
  const auto overflows = [](double total) { return total < INT32_MIN || total > INT32_MAX; };
  for (size_t i = 0; i < totals_.size(); ++i) {
    const bool is_integer = statistics_[i].type == Type::i32;
    (is_integer ? add_as<int32_t> : add_as<float>)(statistics_[i], totals_[i], device);
    if (is_integer && std::ranges::any_of(totals_[i], overflows)) {
      fail("a metric's sum of integers overflows i32 on this data; cast to f32 before the sum");
    }
  }
}

}  // namespace meshc::runtime
