#include "tests/runtime/support/scratch.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>
#include <sstream>
#include <stdexcept>

namespace meshc::runtime::test {

namespace fs = std::filesystem;

Scratch::Scratch() : root_(fs::temp_directory_path() / "meshc-test-XXXXXX") {
  if (mkdtemp(root_.data()) == nullptr) throw std::runtime_error("cannot create " + root_);
}

Scratch::~Scratch() {
  std::error_code ignored;
  fs::remove_all(root_, ignored);
}

std::string Scratch::write(const std::string& name, const std::string& bytes) const {
  fs::create_directories(fs::path(path(name)).parent_path());
  std::ofstream(path(name), std::ios::binary) << bytes;
  return path(name);
}

std::string Scratch::read(const std::string& name) const { return read_file(path(name)); }

std::vector<std::string> Scratch::list() const {
  std::vector<std::string> names;
  for (const auto& entry : fs::recursive_directory_iterator(root_)) {
    names.push_back(entry.path().lexically_relative(root_));
  }
  std::ranges::sort(names);
  return names;
}

std::string read_file(const std::string& path) {
  std::ostringstream bytes;
  bytes << std::ifstream(path, std::ios::binary).rdbuf();
  return bytes.str();
}

std::string safetensors_bytes(const std::string& header, const std::string& data) {
  return bytes_of<uint64_t>({header.size()}) + header + data;
}

std::string safetensors_bytes(const RawTensors& tensors) {
  nlohmann::json header = nlohmann::json::object();
  std::string data;
  for (const auto& [name, tensor] : tensors) {
    header[name] = {{"dtype", tensor.dtype},
                    {"shape", tensor.shape},
                    {"data_offsets", {data.size(), data.size() + tensor.bytes.size()}}};
    data += tensor.bytes;
  }
  std::string text = header.dump();
  text.resize(text.size() | 1, ' ');
  return safetensors_bytes(text, data);
}

RawTensors parse_safetensors(const std::string& bytes) {
  uint64_t size = 0;
  std::memcpy(&size, bytes.data(), std::min(sizeof size, bytes.size()));
  nlohmann::json header = nlohmann::json::parse(bytes.substr(sizeof size, size));
  header.erase("__metadata__");
  RawTensors tensors;
  for (const auto& [name, entry] : header.items()) {
    const size_t begin = entry["data_offsets"][0];
    const size_t end = entry["data_offsets"][1];
    tensors[name] = {entry["dtype"], entry["shape"].get<std::vector<int64_t>>(),
                     bytes.substr(sizeof size + size + begin, end - begin)};
  }
  return tensors;
}

}  // namespace meshc::runtime::test
