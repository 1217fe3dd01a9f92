#include "runtime/data/tables/run_cache.h"

#include <algorithm>

namespace meshc::runtime {

int64_t RunCache::make_room(int64_t size) {
  constexpr int64_t kFewestRuns = 4;
  // All at once, so that a job's first step shows what its last will need.
  if (ring_.empty() || kFewestRuns * size > capacity_) {
    capacity_ = std::max(capacity_, (kFewestRuns + 1) * size);
    starts_.clear();
    oldest_first_.clear();
    ring_ = std::vector<int32_t>();
    ring_.resize(capacity_);
  }
  // No run wraps around.
  if (const int64_t left = capacity_ - end_ % capacity_; size > left) end_ += left;
  end_ += size;
  while (!oldest_first_.empty() && oldest_first_.front()->second < end_ - capacity_) {
    starts_.erase(oldest_first_.front());
    oldest_first_.pop_front();
  }
  return end_ - size;
}

const int32_t* RunCache::get(const Source& source, int64_t first_row,
                             const std::function<void(std::vector<int32_t>&)>& decode) {
  auto run = starts_.find({&source, first_row});
  if (run == starts_.end()) {
    decoded_.clear();
    decode(decoded_);
    const int64_t start = make_room(std::ssize(decoded_));
    std::ranges::copy(decoded_, ring_.begin() + start % capacity_);
    run = starts_.emplace(std::pair{&source, first_row}, start).first;
    oldest_first_.push_back(run);
  }
  return ring_.data() + run->second % capacity_;
}

}  // namespace meshc::runtime
