#include "kernels/cpu/parallel.h"

#include <omp.h>

#include <algorithm>

namespace meshc::kernels::cpu {
namespace {

// A few microseconds of work, which is what it costs to start and join the threads.
constexpr int64_t kMinRangeElements = 8192;
// Spare ranges even out unequal tasks, and a thread that loses its core for a while.
constexpr int64_t kRangesPerThread = 8;

}  // namespace

void use_threads(int count) {
  omp_set_dynamic(0);
  omp_set_num_threads(count);
}

int thread_count() { return omp_get_max_threads(); }

int thread_index() { return omp_get_thread_num(); }

void parallel_for(int64_t tasks, int64_t task_elements, RangeFunction function,
                  const void* context) {
  const int threads = thread_count();
  const int64_t ranges =
      std::min({tasks, tasks * task_elements / kMinRangeElements, threads * kRangesPerThread});
  if (threads == 1 || ranges <= 1) {
    function(context, 0, tasks);
    return;
  }
  // Always the whole team: libgomp ends the threads that a smaller one leaves out.
#pragma omp parallel for schedule(dynamic)
  for (int64_t range = 0; range < ranges; ++range) {
    function(context, tasks * range / ranges, tasks * (range + 1) / ranges);
  }
}

}  // namespace meshc::kernels::cpu
