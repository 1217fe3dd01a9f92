#include "runtime/data/text/cache.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <chrono>
#include <cstdlib>
#include <random>
#include <thread>

#include "runtime/base/messages.h"

namespace meshc::runtime {
namespace {

namespace fs = std::filesystem;

fs::path cache_parent() {
  for (const auto& [variable, below] :
       {std::pair{"MESHC_CACHE_DIR", ""}, {"XDG_CACHE_HOME", "meshc"}, {"HOME", ".cache/meshc"}}) {
    const char* folder = std::getenv(variable);
    if (folder != nullptr && *folder != 0) return fs::absolute(folder) / below;
  }
  fail("this data needs a cache, and HOME is not set; set MESHC_CACHE_DIR to a folder");
}

}  // namespace

fs::path data_cache() {
  // Several users may share MESHC_CACHE_DIR, but none their data.
  fs::path folder = cache_parent() / fmt::format("data-{}", ::geteuid());
  std::error_code shown_below;
  fs::create_directories(folder.parent_path(), shown_below);
  const auto refuse = [&](const std::string& reason) {
    fail("cannot keep converted data in {}: {}; set MESHC_CACHE_DIR to another folder",
         folder.string(), reason);
  };
  struct stat status{};
  if ((::mkdir(folder.c_str(), S_IRWXU) != 0 && errno != EEXIST) ||
      ::stat(folder.c_str(), &status) != 0) {
    refuse(std::generic_category().message(errno));
  }
  if (status.st_uid != ::geteuid()) refuse("it belongs to another user");
  if ((status.st_mode & (S_IRWXG | S_IRWXO)) != 0 && ::chmod(folder.c_str(), S_IRWXU) != 0) {
    refuse("others may use it");
  }
  return folder;
}

CacheWork::CacheWork(const std::string& name, World& world)
    : world_(world),
      folder_(data_cache() / (name + ".partial")),
      lock_(::open((folder_.string() + ".lock").c_str(), O_RDWR | O_CREAT | O_CLOEXEC,
                   S_IRUSR | S_IWUSR),
            "write in", folder_.parent_path()) {
  // Without a lock, each process works for itself.
  if (!wait_for_lock()) folder_ += fmt::format(".{}", std::random_device()());
  // A job that was killed has left its folder.
  fs::remove_all(folder_);
  fs::create_directory(folder_);
}

CacheWork::~CacheWork() {
  std::error_code ignored;
  fs::remove_all(folder_, ignored);
}

bool CacheWork::wait_for_lock() const {
  constexpr std::chrono::milliseconds kPause(100);
  timespec touched{};
  for (bool is_first = true; ::flock(lock_.get(), LOCK_EX | LOCK_NB) != 0; is_first = false) {
    if (errno != EWOULDBLOCK) return false;
    if (is_first) note("waiting for another process, which converts the same data");
    struct stat status{};
    ::fstat(lock_.get(), &status);
    if (status.st_mtim.tv_sec != touched.tv_sec || status.st_mtim.tv_nsec != touched.tv_nsec) {
      world_.report_progress();
    }
    touched = status.st_mtim;
    std::this_thread::sleep_for(kPause);
  }
  return true;
}

void CacheWork::report_progress() const {
  ::futimens(lock_.get(), nullptr);
  world_.report_progress();
}

}  // namespace meshc::runtime
