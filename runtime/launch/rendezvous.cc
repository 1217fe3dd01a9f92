#include "runtime/launch/rendezvous.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <cstdlib>
#include <fstream>
#include <iterator>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "runtime/base/messages.h"

namespace meshc::runtime {
namespace {

namespace fs = std::filesystem;

fs::path default_place(const Launcher& launcher) {
  if (!launcher.one_host) return ".";
  const char* temporary = std::getenv("TMPDIR");
  return temporary != nullptr && *temporary != '\0' ? temporary : "/tmp";
}

}  // namespace

Rendezvous::Rendezvous(const std::string& place, const Launcher& launcher)
    : rank_(launcher.rank),
      size_(launcher.size),
      folder_((place.empty() ? default_place(launcher) : fs::path(place)) /
              fmt::format(".meshc-ranks-{}", geteuid())),
      file_(folder_ / fmt::format("{:016x}", XXH64(launcher.job.data(), launcher.job.size(), 0))) {}

Rendezvous::~Rendezvous() {
  if (published_) unlink(file_.c_str());
  unlink(check_in_file(rank_).c_str());
}

void Rendezvous::open() const {
  fs::path made;
  for (const fs::path& part : folder_) {
    made /= part;
    if (mkdir(made.c_str(), S_IRWXU) != 0 && errno != EEXIST && !fs::exists(made)) {
      fail("cannot create {}: {}; give --rendezvous a folder that all hosts share", made.string(),
           std::generic_category().message(errno));
    }
  }
  struct stat status{};
  if (lstat(folder_.c_str(), &status) != 0 || !S_ISDIR(status.st_mode) ||
      status.st_uid != geteuid() || (status.st_mode & (S_IRWXG | S_IRWXO)) != 0) {
    fail("{} is not a folder that only you can enter; remove it, or give another --rendezvous",
         folder_.string());
  }
}

void Rendezvous::publish(const std::string& text) {
  const Descriptor file(::open(file_.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR),
                        "create", file_);
  // Some shared file systems have no locks, and there the newer job takes the place.
  if (flock(file.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    fail(
        "another job that the launcher identifies alike is starting in {}; give each its own "
        "--rendezvous folder",
        folder_.string());
  }
  published_.emplace(dup(file.get()), "keep", file_);
  if (ftruncate(file.get(), 0) != 0 ||
      write(file.get(), text.data(), text.size()) != std::ssize(text) || fsync(file.get()) != 0) {
    fail_on_file("write", file_);
  }
}

std::string Rendezvous::read() const {
  // Opening the folder makes an NFS client forget that the file was missing.
  std::error_code ignored;
  const fs::directory_iterator refresh(folder_, ignored);
  std::ifstream file(file_);
  return {std::istreambuf_iterator<char>(file), {}};
}

void Rendezvous::check_in() const {
  try {
    open();
  } catch (const std::exception&) {
    return;
  }
  std::ofstream(check_in_file(rank_)) << '\n';
}

std::vector<int> Rendezvous::checked_in(Milliseconds span) const {
  std::error_code absent;
  const fs::file_time_type own_time = fs::last_write_time(check_in_file(rank_), absent);
  if (absent) return {};
  std::vector<int> ranks;
  for (int rank = 0; rank < size_; ++rank) {
    const fs::file_time_type time = fs::last_write_time(check_in_file(rank), absent);
    if (!absent && time > own_time - span) ranks.push_back(rank);
  }
  return ranks;
}

fs::path Rendezvous::check_in_file(int rank) const {
  return fmt::format("{}.{}", file_.string(), rank);
}

}  // namespace meshc::runtime
