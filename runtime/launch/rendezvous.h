// A job's files in a folder that only its user can enter.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "runtime/base/files/descriptor.h"
#include "runtime/launch/launcher.h"
#include "runtime/launch/timeouts.h"

namespace meshc::runtime {

class Rendezvous {
 public:
  /// Touches nothing yet. `place` is the text of --rendezvous.
  Rendezvous(const std::string& place, const Launcher& launcher);
  /// Removes this rank's files.
  ~Rendezvous();

  const std::filesystem::path& folder() const { return folder_; }
  /// Creates the folder, and throws unless it is private.
  void open() const;

  /// By rank 0. Replaces what an earlier job has left, and throws if a live one holds the file.
  void publish(const std::string& text);
  /// What was published, by this job or an earlier one; empty if nothing was.
  std::string read() const;

  /// For a start that fails: each rank checks in, and later sees who else has, no earlier
  /// than `span` before itself. It is empty if this rank could not check in.
  void check_in() const;
  std::vector<int> checked_in(Milliseconds span) const;

 private:
  std::filesystem::path check_in_file(int rank) const;

  int rank_, size_;
  std::filesystem::path folder_, file_;
  std::optional<Descriptor> published_;
};

}  // namespace meshc::runtime
