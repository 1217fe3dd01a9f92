// What must be equal among a job's ranks, and between a job and the checkpoint that it resumes.
#pragma once

#include "runtime/base/together.h"
#include "runtime/data/dataset.h"
#include "runtime/training/options.h"

namespace meshc::runtime {

/// What decides the rows and random numbers of each step.
Facts experiment_facts(const Program& program, const Options& options, const Dataset* data,
                       World& world);

/// The build, and every other flag that changes the result or what the ranks do together.
Facts launch_facts(const Program& program, const Options& options);

}  // namespace meshc::runtime
