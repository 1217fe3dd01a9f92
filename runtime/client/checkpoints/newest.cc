#include "runtime/client/checkpoints/newest.h"

#include <filesystem>
#include <iterator>
#include <sstream>
#include <utility>

#include "runtime/base/messages.h"
#include "runtime/client/checkpoints/folder.h"

namespace meshc::runtime {

std::vector<int64_t> list_checkpoints(const std::string& folder, World& world) {
  std::istringstream steps(from_first(world, "opening the checkpoints", [&] {
    if (!std::filesystem::exists(folder)) return std::string();
    return fmt::format("{}", fmt::join(checkpoint_steps(folder), " "));
  }));
  return {std::istream_iterator<int64_t>(steps), {}};
}

NewestCheckpoint find_newest(const std::string& folder, const std::vector<int64_t>& steps,
                             const Program& program, int threads, World& world,
                             const std::function<void(const Checkpoint&)>& check) {
  NewestCheckpoint newest;
  for (const int64_t step : steps) {
    const std::string path = folder + "/" + checkpoint_name(step);
    try {
      Checkpoint checkpoint(path, program, world);
      if (checkpoint.manifest().step != step) fail("it holds step {}", checkpoint.manifest().step);
      if (check) check(checkpoint);
      checkpoint.verify(threads);
      newest.whole = std::move(checkpoint);
      return newest;
    } catch (const Refusal&) {
      throw;
    } catch (const CommonSystemError&) {
      throw;
    } catch (const Error& error) {
      note("{} is damaged, and is kept but not used: {}", path, error.what());
      newest.damaged_steps.push_back(step);
    }
  }
  if (steps.empty()) return newest;
  fail(
      "no checkpoint in {} is whole; to start afresh, move them away or choose another "
      "--checkpoint-dir",
      folder);
}

}  // namespace meshc::runtime
