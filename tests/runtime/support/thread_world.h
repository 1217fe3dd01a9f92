// Threads that stand for the processes of a job.
#pragma once

#include <cstdint>
#include <functional>

#include "runtime/base/world.h"

namespace meshc::runtime::test {

/// How often this thread has reported progress to such a world.
inline thread_local int64_t progress_reports = 0;

/// Runs `process` in each, and returns the status on which they agree. One that throws has its
/// error printed, ends the others' exchanges and makes the status 1.
int run_apart(int processes, const std::function<int(World&)>& process);

}  // namespace meshc::runtime::test
