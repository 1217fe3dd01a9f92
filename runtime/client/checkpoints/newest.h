// Finds the newest whole checkpoint of a folder, and changes nothing. All processes make each call.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "runtime/client/checkpoints/checkpoint.h"

namespace meshc::runtime {

/// The steps that process 0 finds, newest first; none if there is no such folder.
std::vector<int64_t> list_checkpoints(const std::string& folder, World& world);

struct NewestCheckpoint {
  std::optional<Checkpoint> whole;
  std::vector<int64_t> damaged_steps;  ///< Of newer ones.
};

/// Throws if there are `steps` and none is whole. `check` sees each before its tensors are read,
/// and may throw a `Refusal`.
NewestCheckpoint find_newest(const std::string& folder, const std::vector<int64_t>& steps,
                             const Program& program, int threads, World& world,
                             const std::function<void(const Checkpoint&)>& check = {});

}  // namespace meshc::runtime
