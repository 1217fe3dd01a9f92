#include "runtime/training/saving.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <utility>

#include "runtime/base/files/disk_progress.h"
#include "runtime/base/files/shared_file.h"
#include "runtime/base/messages.h"
#include "runtime/base/together.h"
#include "runtime/engine/weights/variable_writer.h"
#include "runtime/engine/weights/verify.h"

namespace meshc::runtime {
namespace {

[[noreturn]] void refuse_file_system(const StagedVariables& staged, const char* fault) {
  fail("{} did not read back as the ranks wrote it ({}); use another file system", staged.path,
       fault);
}

uint64_t read_back(const StagedVariables& staged, World& world) {
  try {
    return checksum_of_own_part(world, staged.file->temporary(), /*threads=*/1);
  } catch (const Error& error) {
    refuse_file_system(staged, error.what());
  }
}

}  // namespace

StagedVariables stage_variables(const Program& program, Contents contents, const std::string& path,
                                DeviceThreads& devices, World& world) {
  const VariableWriter writer(program, contents);
  const int64_t bytes = writer.layout().file_bytes();
  StagedVariables staged{path, stage_together(world, path, bytes, writer.layout().head()), bytes};
  staged.checksum = sum_of_each(world, "writing a file", [&] {
    std::atomic<uint64_t> sum = 0;
    devices.run([&](int rank, Device& device) {
      sum += writer.write_share(*staged.file, rank, device, world);
    });
    return sum.load();
  });
  return staged;
}

Flush::Flush(const std::vector<StagedVariables>& files, World& world,
             std::function<void()> conclude)
    : files_(files), world_(world), conclude_(std::move(conclude)) {
  const bool is_alone = world.processes() == 1;
  start(is_alone ? Phase::concluding : Phase::syncing, [this, is_alone] {
    for (const StagedVariables& staged : files_) staged.file->sync_in_parts(staged.bytes);
    if (is_alone && conclude_) conclude_();
  });
}

void Flush::start(Phase phase, std::function<void()> work) {
  phase_ = phase;
  work_ = std::async(std::launch::async, [this, work = std::move(work)] {
    const DiskProgress progress(world_);
    work();
  });
}

bool Flush::advance() {
  if (phase_ == Phase::done) return true;
  const std::vector<std::string> words = from_each(world_, "saving in the background", [&] {
    return work_.wait_for(std::chrono::seconds(0)) == std::future_status::ready ? "" : "busy";
  });
  if (std::ranges::all_of(words, &std::string::empty)) await_phase();
  return phase_ == Phase::done;
}

void Flush::finish() {
  while (phase_ != Phase::done) await_phase();
}

void Flush::await_phase() {
  const Phase ended = std::exchange(phase_, Phase::done);
  from_each(world_, "writing a file", [&] {
    work_.get();
    return "";
  });
  if (ended == Phase::syncing) {
    // Not every file system keeps what several hosts write to one file.
    start(Phase::reading_back, [this] {
      for (const StagedVariables& staged : files_) own_sums_.push_back(read_back(staged, world_));
    });
  } else if (ended == Phase::reading_back) {
    check_sums();
    start(Phase::concluding, [this] {
      if (world_.process() == 0 && conclude_) conclude_();
    });
  }
}

void Flush::check_sums() {
  for (size_t i = 0; i < files_.size(); ++i) {
    if (sum_of_each(world_, "verifying a file", [&] { return own_sums_[i]; }) != files_[i].checksum)
      refuse_file_system(files_[i], "it does not match its checksum");
  }
}

}  // namespace meshc::runtime
