#include "runtime/data/data_files.h"

#include <sys/stat.h>

#include <algorithm>
#include <cctype>
#include <filesystem>
#include <functional>
#include <iterator>
#include <map>
#include <nlohmann/json.hpp>
#include <set>
#include <string_view>
#include <system_error>

#include "runtime/base/checksums.h"
#include "runtime/base/files/descriptor.h"
#include "runtime/base/files/json.h"
#include "runtime/base/files/mapped_file.h"
#include "runtime/base/files/paths.h"
#include "runtime/base/messages.h"
#include "runtime/data/formats/formats.h"
#include "runtime/data/sources/source.h"

namespace meshc::runtime {
namespace {

namespace fs = std::filesystem;
using Paths = std::vector<std::string>;

bool is_skipped(const fs::path& path) {
  const std::string name = path.filename();
  return name.starts_with('.') || name.starts_with('_') || name.ends_with("schema.pbtxt") ||
         name.ends_with("schema.json");
}

bool is_one_of(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::count(words, word) > 0;
}

bool is_text_or_json(const std::string& path) {
  return is_one_of(extension_of(path), {".txt", ".json"});
}

bool is_table(const std::string& path) {
  return !is_text_or_json(path) && fs::is_regular_file(path) && format_of(path) != Format::unknown;
}

/// LICENSE-MIT, README_en.txt and readme.txt have one, but license_plates.txt has not.
bool has_name_of_document(const std::string& name) {
  const bool is_in_capitals = std::isupper(static_cast<unsigned char>(name[1])) != 0;
  std::string word = name.substr(0, name.find_first_of(is_in_capitals ? ".-_ " : "."));
  std::ranges::transform(word, word.begin(),
                         [](unsigned char letter) { return std::toupper(letter); });
  return is_one_of(word,
                   {"README", "LICENSE", "LICENCE", "COPYING", "COPYRIGHT", "NOTICE", "AUTHORS",
                    "CITATION", "CHANGELOG", "MD5SUMS", "SHA256SUMS", "CHECKSUMS"});
}

/// Whether the file only comes with data, as a licence, a script or a picture does.
bool accompanies_data(const fs::path& path) {
  const bool has_such_extension =
      is_one_of(extension_of(path),
                {".md",    ".rst",  ".html", ".pdf",  ".cff", ".bib",  ".py",     ".sh",
                 ".ipynb", ".yaml", ".yml",  ".toml", ".ini", ".log",  ".lock",   ".png",
                 ".jpg",   ".jpeg", ".gif",  ".svg",  ".md5", ".sha1", ".sha256", ".crc"});
  return (has_such_extension || has_name_of_document(path.filename()) ||
          path.filename() == "Thumbs.db") &&
         !is_table(path);
}

/// Of a folder that `save_to_disk` wrote, which may also hold the caches of `map` and `filter`.
/// Empty for any other.
std::vector<fs::path> saved_shards(const fs::path& folder) {
  const auto read = [](const fs::path& path) {
    return parse_json_object(read_small_file(path), path);
  };
  std::vector<fs::path> shards;
  try {
    if (const fs::path splits = folder / "dataset_dict.json"; fs::exists(splits)) {
      const Paths names = read(splits).at("splits");
      if (names.size() > 1) {
        fail("{} holds the splits {}; name the one to read, as in {}", folder.string(),
             list_names(names), (folder / names[0]).string());
      }
    }
    if (!fs::exists(folder / "state.json") || !fs::exists(folder / "dataset_info.json")) return {};
    for (const nlohmann::json& file :
         read(folder / "state.json").value("_data_files", nlohmann::json())) {
      shards.push_back(folder / file.at("filename").get<std::string>());
    }
  } catch (const nlohmann::json::exception& error) {
    fail("{} is not as save_to_disk writes a folder: {}", folder.string(), error.what());
  }
  return shards;
}

void add_files(const fs::path& path, Paths& files) {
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
  if (std::vector<fs::path> shards = saved_shards(path); !shards.empty())
    entries = std::move(shards);
  for (const fs::path& entry : entries) add_files(entry, files);
}

template <class Predicate>
void move_if(Paths& from, Paths& to, Predicate is_moved) {
  const auto moved = std::ranges::stable_partition(from, std::not_fn(is_moved));
  to.insert(to.end(), moved.begin(), moved.end());
  from.erase(moved.begin(), moved.end());
}

/// The .bin of a Megatron pair gives its .idx.
std::string listed_as(const std::string& file) {
  std::error_code unread;
  const bool has_index =
      extension_of(file) == ".bin" && fs::exists(megatron_companion(file), unread);
  return has_index ? megatron_companion(file) : file;
}

/// The same through any link or spelling.
std::pair<dev_t, ino_t> identity_of(const std::string& file) {
  struct stat status{};
  if (::stat(listed_as(file).c_str(), &status) != 0) fail_on_file("read", file);
  return {status.st_dev, status.st_ino};
}

bool lies_within(const std::string& path, const std::string& folder) {
  return *fs::path(resolve(path)).lexically_relative(resolve(folder)).begin() != "..";
}

Paths files_in(const std::string& folder, const Paths& eval_paths, FileList& list) {
  Paths files;
  add_files(folder, files);
  move_if(files, list.no_data, accompanies_data);
  // Beside tables, text describes them.
  if (std::ranges::any_of(files, is_text_or_json) && std::ranges::any_of(files, is_table)) {
    move_if(files, list.no_data, is_text_or_json);
  }
  if (files.empty()) fail("the folder {} holds no data files", folder);
  std::set<std::pair<dev_t, ino_t>> evaluated;
  for (const std::string& path : eval_paths) {
    if (path == kSynthetic || lies_within(folder, path)) continue;
    for (const std::string& file : list_data_files({path}).files)
      evaluated.insert(identity_of(file));
  }
  if (evaluated.empty()) return files;
  move_if(files, list.held_out,
          [&](const std::string& file) { return evaluated.contains(identity_of(file)); });
  return files;
}

/// Of a file's two ends.
uint64_t quick_checksum(const std::string& path) {
  constexpr size_t kEndBytes = 64 << 10;
  const MappedFile file(path);
  const std::string_view bytes = file.bytes();
  return checksum(bytes.substr(0, kEndBytes),
                  checksum(bytes.substr(bytes.size() - std::min(bytes.size(), kEndBytes))));
}

}  // namespace

FileList list_data_files(const Paths& paths, const Paths& eval_paths) {
  FileList list;
  Paths& files = list.files;
  for (const std::string& path : paths) {
    if (std::error_code unread; fs::is_directory(path, unread)) {
      std::ranges::copy(files_in(path, eval_paths, list), std::back_inserter(files));
    } else {
      add_files(path, files);
    }
  }
  if (files.empty()) {
    fail(
        "{} holds only the files of --eval-data, which training leaves out; to train on them too, "
        "name them in --data",
        list_names(paths));
  }
  const std::set<std::string> named(files.begin(), files.end());
  std::erase_if(files, [&](const std::string& file) {
    return extension_of(file) == ".bin" && named.contains(megatron_companion(file));
  });
  std::ranges::transform(files, files.begin(), listed_as);
  return list;
}

std::optional<std::pair<std::string, std::string>> find_repeated_file(const Paths& files) {
  std::map<uintmax_t, Paths> by_size;
  for (const std::string& file : files) by_size[fs::file_size(file)].push_back(file);
  for (const auto& [size, alike] : by_size) {
    if (alike.size() == 1) continue;
    std::map<uint64_t, Paths> by_ends;
    for (const std::string& file : alike) {
      Paths& earlier = by_ends[quick_checksum(file)];
      for (const std::string& other : earlier) {
        if (same_file(other, file) || MappedFile(other).bytes() == MappedFile(file).bytes()) {
          return std::pair{other, file};
        }
      }
      earlier.push_back(file);
    }
  }
  return std::nullopt;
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
