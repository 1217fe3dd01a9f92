#include "runtime/client/checkpoints/folder.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <filesystem>
#include <functional>
#include <optional>
#include <random>
#include <string_view>
#include <system_error>
#include <utility>

#include "runtime/base/files/disk_progress.h"
#include "runtime/base/files/paths.h"
#include "runtime/base/messages.h"
#include "runtime/client/checkpoints/manifest.h"
#include "runtime/launch/network.h"

namespace meshc::runtime {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kPublishedPrefix = "step-";
constexpr std::string_view kUnfinishedPrefix = ".unfinished-";
constexpr const char* kLockFile = ".lock";

std::optional<int64_t> step_named(const std::string& name) {
  if (!name.starts_with(kPublishedPrefix)) return std::nullopt;
  int64_t step = 0;
  std::from_chars(name.data() + kPublishedPrefix.size(), name.data() + name.size(), step);
  if (name != checkpoint_name(step)) return std::nullopt;
  return step;
}

/// Random, so that a rank that has outlived its job cannot write into the next one's.
std::string unfinished_name() {
  return fmt::format("{}{}", kUnfinishedPrefix, std::random_device()());
}

int open_lock(const std::string& folder) {
  std::error_code error;
  if (fs::exists(fs::path(folder) / kManifestFile, error)) {
    fail("{} is one checkpoint; give --checkpoint-dir the folder that holds it", folder);
  }
  const fs::path resolved = resolve(folder);
  const bool is_new = fs::create_directories(resolved, error);
  if (error) fail_on_file("create the folder", folder, error.value());
  if (is_new) sync_folder(resolved / "..");
  return ::open((resolved / kLockFile).c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
}

/// Whoever takes the lock leaves a name in it. A full disk must not stop that job from reading.
void sign_lock(int lock) {
  const std::string holder = fmt::format("process {} on {}\n", ::getpid(), host_name());
  [[maybe_unused]] const bool is_signed =
      ::ftruncate(lock, 0) == 0 && ::pwrite(lock, holder.data(), holder.size(), 0) > 0;
}

std::string holder_of(int lock) {
  std::array<char, 512> bytes{};
  const std::string_view text(bytes.data(),
                              std::max<ssize_t>(::pread(lock, bytes.data(), bytes.size(), 0), 0));
  return std::string(text.empty() ? "its rank 0" : text.substr(0, text.find('\n')));
}

/// Removes what it can, a file at a time, since a large one takes long.
void remove_tree(const fs::path& path) {
  std::error_code ignored;
  if (fs::is_directory(fs::symlink_status(path, ignored))) {
    for (fs::directory_iterator entry(path, ignored), end; entry != end; entry.increment(ignored)) {
      remove_tree(*entry);
    }
  }
  fs::remove(path, ignored);
  DiskProgress::report();
}

}  // namespace

std::string checkpoint_name(int64_t step) { return fmt::format("{}{:08}", kPublishedPrefix, step); }

std::vector<int64_t> checkpoint_steps(const std::string& folder) {
  std::vector<int64_t> steps;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    if (const auto step = step_named(entry.path().filename())) steps.push_back(*step);
  }
  std::ranges::sort(steps, std::greater());
  return steps;
}

bool belongs_to_checkpoints(const std::string& path, const std::string& folder) {
  const fs::path inner = fs::path(destination_of(path)).lexically_relative(resolve(folder));
  return !inner.empty() && (inner == kLockFile || step_named(*inner.begin()));
}

bool is_checkpoint(const std::string& folder) {
  const fs::path resolved = resolve(folder);
  return step_named(resolved.filename()) && fs::exists(resolved / kManifestFile);
}

CheckpointFolder::CheckpointFolder(std::string path)
    : path_(std::move(path)), lock_(open_lock(path_), "write in", path_) {
  lock();
  remove_unfinished();
}

CheckpointFolder::~CheckpointFolder() { remove_unfinished(); }

void CheckpointFolder::lock() const {
  // The system drops this lock with the process, however that ends.
  if (::flock(lock_.get(), LOCK_EX | LOCK_NB) == 0) {
    if (!is_linked(fs::path(path_) / kLockFile)) sign_lock(lock_.get());
    return;
  }
  if (errno == EWOULDBLOCK) {
    fail(
        "another job that is still running, or is suspended, uses {}; end {}, or choose another "
        "--checkpoint-dir",
        path_, holder_of(lock_.get()));
  }
  note("cannot lock {}: {}; make sure that no other job uses it", path_,
       std::generic_category().message(errno));
}

std::string CheckpointFolder::begin() const {
  std::string name = unfinished_name();
  if (::mkdir((fs::path(path_) / name).c_str(), 0777) != 0) fail_on_file("write in", path_);
  return name;
}

void CheckpointFolder::publish(const std::string& name, int64_t step) const {
  rename(name, checkpoint_name(step));
}

void CheckpointFolder::set_aside(int64_t step) const {
  const std::string name = checkpoint_name(step);
  // The user may have acted on the note meanwhile.
  if (!fs::exists(fs::path(path_) / name)) return;
  std::string aside = name + ".damaged";
  for (int copy = 2; fs::exists(fs::path(path_) / aside); ++copy) {
    aside = fmt::format("{}.damaged-{}", name, copy);
  }
  rename(name, aside);
}

void CheckpointFolder::prune(int64_t kept) const {
  for (const int64_t step : checkpoint_steps(path_)) {
    const std::string name = checkpoint_name(step);
    const bool is_ours = fs::exists(fs::path(path_) / name / kManifestFile);
    if (is_ours && --kept < 0) rename(name, unfinished_name());
  }
  remove_unfinished();
}

void CheckpointFolder::rename(const std::string& from, const std::string& to) const {
  const fs::path folder(path_);
  if (::rename((folder / from).c_str(), (folder / to).c_str()) != 0) {
    fail_on_file("rename " + from + " to", folder / to);
  }
  DiskProgress::report();
  sync_folder(path_);
}

void CheckpointFolder::remove_unfinished() const {
  // What cannot go now, as when another host still has it open, goes at the next save.
  std::error_code ignored;
  for (fs::directory_iterator entry(path_, ignored), end; entry != end; entry.increment(ignored)) {
    if (entry->path().filename().native().starts_with(kUnfinishedPrefix)) remove_tree(*entry);
  }
}

}  // namespace meshc::runtime
