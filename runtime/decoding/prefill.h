// Takes prompts into the caches. A prompt may use all the rows of a call that its devices have.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "runtime/decoding/host_call.h"

namespace meshc::runtime {

class Prefill {
 public:
  struct Job {
    int64_t slot;
    std::span<const int32_t> ids;
    int64_t done = 0;
  };

  explicit Prefill(Engine& engine);

  /// How many sequences the caches hold.
  int64_t slots() const { return slots_; }
  /// False where padding leaves a device too few rows for a whole source.
  bool can_fill(int64_t slot) const;

  void run(std::vector<Job> jobs);

 private:
  struct Size {
    HostCall call;
    int64_t tokens_in_row;
  };
  /// The tokens of a job that one call takes, and the first row that they lie in.
  struct Part {
    int64_t row, tokens;
  };

  /// The rows whose devices also hold this slot.
  Range share_of(int64_t slot) const;
  int64_t positions_of(const Job& job) const;
  std::vector<Part> pack(const std::vector<Job>& jobs, int64_t tokens_in_row) const;
  /// The largest that would be more than half full, or else the smallest that can take a job.
  Size& size_for(const std::vector<Job>& jobs);
  void bind(Size& size, const Job& job, const Part& part) const;

  const Decoding& decoding_;
  int64_t slots_;
  Dimension batch_;
  std::vector<Size> sizes_;  ///< The largest first.
};

}  // namespace meshc::runtime
