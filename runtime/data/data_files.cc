#include "runtime/data/data_files.h"

#include <algorithm>
#include <filesystem>
#include <set>
#include <system_error>

#include "runtime/data/formats/formats.h"
#include "runtime/files/descriptor.h"
#include "runtime/files/paths.h"

namespace meshc::runtime {
namespace {

namespace fs = std::filesystem;

bool is_skipped(const fs::path& path) {
  const std::string name = path.filename();
  return name.starts_with('.') || name.starts_with('_') || name.ends_with("schema.pbtxt") ||
         name.ends_with("schema.json");
}

void add_files(const fs::path& path, std::vector<std::string>& files) {
  std::error_code error;
  const bool is_folder = fs::is_directory(path, error);
  if (std::error_code unread; error && fs::exists(path.string() + ".idx", unread)) {
    files.push_back(path.string() + ".idx");
    return;
  }
  if (error) fail_on_file("read", path, error.value());
  if (!is_folder) {
    files.push_back(path);
    return;
  }
  std::vector<fs::path> entries(fs::directory_iterator(path, error), {});
  if (error) fail_on_file("read", path, error.value());
  std::erase_if(entries, is_skipped);
  std::ranges::sort(entries);
  for (const fs::path& entry : entries) add_files(entry, files);
}

}  // namespace

std::vector<std::string> list_data_files(const std::vector<std::string>& paths) {
  std::vector<std::string> files;
  for (const std::string& path : paths) {
    const auto before = files.size();
    add_files(path, files);
    if (files.size() == before) throw Error("the folder " + path + " holds no data files");
  }
  const std::set<std::string> named(files.begin(), files.end());
  const auto is_bin = [](const std::string& file) { return extension_of(file) == ".bin"; };
  std::erase_if(files, [&](const std::string& file) {
    return is_bin(file) && named.contains(megatron_companion(file));
  });
  for (std::string& file : files) {
    std::error_code unread;
    if (is_bin(file) && fs::exists(megatron_companion(file), unread))
      file = megatron_companion(file);
  }
  return files;
}

std::vector<std::string> with_companions(const std::vector<std::string>& files) {
  std::vector<std::string> all;
  for (const std::string& file : files) {
    all.push_back(file);
    if (extension_of(file) == ".idx") all.push_back(megatron_companion(file));
  }
  return all;
}

bool would_be_listed(const std::string& path, const std::string& folder) {
  std::error_code error;
  if (!fs::is_directory(folder, error) || is_stream(path)) return false;
  const fs::path inner = fs::path(resolve(path)).lexically_relative(resolve(folder));
  // What lies outside starts with "..", which counts as hidden.
  return inner == "." || std::none_of(inner.begin(), inner.end(), is_skipped);
}

}  // namespace meshc::runtime
