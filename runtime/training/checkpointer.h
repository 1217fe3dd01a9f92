// Finds the checkpoint that a job resumes from, and writes the next ones. All processes make every
// call.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "runtime/client/checkpoints/folder.h"
#include "runtime/client/checkpoints/newest.h"
#include "runtime/data/dataset.h"
#include "runtime/engine/device/device_threads.h"
#include "runtime/training/loss_scale.h"
#include "runtime/training/options.h"
#include "runtime/training/saving.h"

namespace meshc::runtime {

/// How far a job has come, but for its variables and its place in the data.
struct JobState {
  int64_t step = 0;
  LossScale loss_scale;
};

class Checkpointer {
 public:
  /// Takes the folder, and picks its newest whole checkpoint. Throws if that is not for this job,
  /// or if there are checkpoints and none is whole. `data` may be null.
  Checkpointer(const Program& program, const Options& options, Facts experiment, Dataset* data,
               World& world);

  bool resumes() const { return newest_.whole.has_value(); }
  const Checkpoint& newest() const { return *newest_.whole; }
  /// Sets the devices' variables and the place in the data.
  JobState resume(DeviceThreads& devices);

  /// Does nothing if this step has its checkpoint already. Whatever fails, the others stay whole.
  /// A large one is still on its way to the disk when this returns.
  void save(const JobState& state, DeviceThreads& devices);
  /// Between steps, helps that checkpoint along without waiting for it.
  void advance();
  void finish();

 private:
  std::string path_of(const std::string& name) const {
    return options_.checkpoint.dir + "/" + name;
  }
  void open_folder();
  void refuse_changes(const Checkpoint& checkpoint) const;
  std::vector<std::string> changes_since(const Checkpoint& checkpoint) const;
  void publish(const std::string& name, Manifest manifest);

  const Program& program_;
  const Options& options_;
  Facts experiment_, base_;
  Dataset* data_;
  World& world_;
  std::optional<CheckpointFolder> folder_;  ///< In process 0.
  std::string config_;                      ///< Its text, in process 0, from the first save on.
  NewestCheckpoint newest_;
  int64_t saved_step_ = 0;
  std::vector<StagedVariables> staged_;
  std::optional<Flush> flush_;  ///< Of `staged_`. Its thread uses the members above.
};

}  // namespace meshc::runtime
