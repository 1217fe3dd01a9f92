#include "runtime/data/data_files.h"

#include <algorithm>
#include <cctype>
#include <filesystem>
#include <system_error>

#include "runtime/files/descriptor.h"
#include "runtime/files/paths.h"

namespace meshc::runtime {
namespace {

namespace fs = std::filesystem;

bool is_skipped(const fs::path& path) {
  const std::string name = path.filename();
  return name.starts_with('.') || name.starts_with('_') || name == "schema.pbtxt" ||
         name == "schema.json";
}

void add_files(const fs::path& path, std::vector<std::string>& files) {
  std::error_code error;
  const bool is_folder = fs::is_directory(path, error);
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
  return files;
}

bool would_be_listed(const std::string& path, const std::string& folder) {
  std::error_code error;
  if (!fs::is_directory(folder, error) || is_stream(path)) return false;
  const fs::path inner = fs::path(resolve(path)).lexically_relative(resolve(folder));
  // What lies outside starts with "..", which counts as hidden.
  return inner == "." || std::none_of(inner.begin(), inner.end(), is_skipped);
}

std::unique_ptr<Source> open_data_file(const std::string& path, const std::vector<Input>& inputs,
                                       const DataOptions& options) {
  std::string extension = fs::path(path).extension();
  std::ranges::transform(extension, extension.begin(),
                         [](unsigned char letter) { return std::tolower(letter); });
  if (extension == ".safetensors") return open_safetensors(path, inputs, options);
  if (extension == ".txt") return open_text(path, inputs, options);
  throw Error("the format of " + path + " is unknown: data files end in .safetensors or .txt");
}

}  // namespace meshc::runtime
