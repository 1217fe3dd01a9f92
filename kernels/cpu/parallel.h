// Loops shared among a device's threads.
#pragma once

#include <cstdint>

namespace meshc::kernels::cpu {

/// Sets how many threads, the caller included, work on the kernels that the calling thread starts.
void use_threads(int count);
int thread_count();
/// Below `thread_count()`, and different for any two ranges of one loop that run at the same time.
int thread_index();

using RangeFunction = void (*)(const void* context, int64_t begin, int64_t end);

/// Covers [0, tasks) with disjoint ranges. How they are cut and who runs them varies, so a task's
/// result must not depend on either. `task_elements` says roughly how many elements a task
/// computes: a loop too small to repay waking the threads runs on the caller's. `function` must not
/// throw.
void parallel_for(int64_t tasks, int64_t task_elements, RangeFunction function,
                  const void* context);

template <class Body>
void parallel_for(int64_t tasks, int64_t task_elements, const Body& body) {
  const RangeFunction function = [](const void* context, int64_t begin, int64_t end) {
    (*static_cast<const Body*>(context))(begin, end);
  };
  parallel_for(tasks, task_elements, function, &body);
}

/// A vector unit does about this many multiply-adds in the time that a loop spends on one element.
inline constexpr int64_t kMultiplyAddsPerElement = 8;

}  // namespace meshc::kernels::cpu
