#include "runtime/collectives/time_slice.h"

#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdint>

namespace meshc::runtime {

// A refusal costs only speed, so it is not reported.
void shorten_time_slice() {
  // The kernel's sched_attr, which glibc declares only from 2.41 on.
  struct {
    uint32_t size, policy;
    uint64_t flags;
    int32_t nice;
    uint32_t priority;
    uint64_t runtime, deadline, period;
  } attributes{};
  if (syscall(SYS_sched_getattr, 0, &attributes, sizeof attributes, 0) != 0 ||
      attributes.policy != SCHED_OTHER) {
    return;
  }
  constexpr uint64_t kShortestNanoseconds = 100'000;
  attributes.runtime = kShortestNanoseconds;
  syscall(SYS_sched_setattr, 0, &attributes, 0);
}

}  // namespace meshc::runtime
