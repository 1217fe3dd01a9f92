#include "tools/import/archive/archive.h"

#include <fmt/format.h>
#include <zip.h>

#include "runtime/base/error.h"
#include "runtime/base/files/mapped_file.h"

namespace meshc::importer {
namespace {

/// PyTorch does not compress, but a user may have. Weights hardly shrink, and graphs some 50 times.
constexpr uint64_t kMostCompression = 200, kFreelyCompressedBytes = 16 << 20;

}  // namespace

Archive::Archive(std::string path) : path_(std::move(path)) {
  const uint64_t file_bytes = runtime::MappedFile(path_).bytes().size();
  int code = 0;
  zip_t* opened = zip_open(path_.c_str(), ZIP_RDONLY, &code);
  if (opened == nullptr) {
    throw runtime::Error(path_ +
                         " is not a zip archive, or is cut short; write it with torch.export.save");
  }
  zip_.reset(opened, zip_discard);
  const uint64_t most_bytes = (kMostCompression * file_bytes) + kFreelyCompressedBytes;
  for (zip_int64_t i = 0; i < zip_get_num_entries(opened, 0); ++i) {
    zip_stat_t entry;
    if (zip_stat_index(opened, i, 0, &entry) != 0) fail_as_damaged(zip_strerror(opened));
    if (entry.size > most_bytes - total_size_) {
      throw runtime::Error(
          fmt::format("{} unpacks to over {} times its size, which is the limit; give the "
                      "uncompressed file that torch.export.save writes",
                      path_, kMostCompression));
    }
    total_size_ += static_cast<int64_t>(entry.size);
    const std::string_view name = entry.name, mark = "archive_format";
    if (folder_.empty() && name.ends_with(mark))
      folder_ = name.substr(0, name.size() - mark.size());
  }
}

bool Archive::has(const std::string& name) const {
  return zip_name_locate(zip_.get(), (folder_ + name).c_str(), 0) >= 0;
}

int64_t Archive::size(const std::string& name) const {
  zip_stat_t entry;
  if (zip_stat(zip_.get(), (folder_ + name).c_str(), 0, &entry) != 0)
    fail_as_damaged("it lacks " + name);
  return static_cast<int64_t>(entry.size);
}

std::string Archive::read(const std::string& name, int64_t most_bytes) const {
  const int64_t bytes = size(name);
  if (bytes > most_bytes) {
    throw runtime::Error(fmt::format("{} in {} has {} bytes, which is over the limit of {}", name,
                                     path_, bytes, most_bytes));
  }
  const std::unique_ptr<zip_file_t, decltype(&zip_fclose)> file(
      zip_fopen(zip_.get(), (folder_ + name).c_str(), 0), zip_fclose);
  if (!file) fail_as_damaged(name + ": " + zip_strerror(zip_.get()));
  std::string contents(bytes, '\0');
  // The checksum is compared by the read that finds the end.
  char beyond = 0;
  if (zip_fread(file.get(), contents.data(), bytes) != bytes ||
      zip_fread(file.get(), &beyond, 1) != 0) {
    fail_as_damaged(name + " does not have its size or its checksum");
  }
  return contents;
}

void Archive::fail_as_damaged(const std::string& cause) const {
  throw runtime::Error(path_ + " is damaged: " + cause + "; export or copy it again");
}

}  // namespace meshc::importer
