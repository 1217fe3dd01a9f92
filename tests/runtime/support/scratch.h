// Files for tests, made and taken apart without the runtime's help.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace meshc::runtime::test {

/// A folder that lasts as long as this object.
class Scratch {
 public:
  Scratch();
  ~Scratch();

  std::string path(const std::string& name) const { return root_ + "/" + name; }
  /// Makes the folders on the way, and returns the path.
  std::string write(const std::string& name, const std::string& bytes) const;
  std::string read(const std::string& name) const;
  /// Every file and folder within, sorted.
  std::vector<std::string> list() const;

 private:
  std::string root_;
};

std::string read_file(const std::string& path);

template <class T>
std::string bytes_of(const std::vector<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

/// first, first + 1, ...
template <class T>
std::vector<T> counting(int count, int first = 0) {
  std::vector<T> values(count);
  for (T& value : values) value = static_cast<T>(first++);
  return values;
}

struct RawTensor {
  std::string dtype;
  std::vector<int64_t> shape;
  std::string bytes;

  bool operator==(const RawTensor&) const = default;
};
using RawTensors = std::map<std::string, RawTensor>;

std::string safetensors_bytes(const std::string& header, const std::string& data);
/// The data starts at an odd address.
std::string safetensors_bytes(const RawTensors& tensors);
RawTensors parse_safetensors(const std::string& bytes);

}  // namespace meshc::runtime::test
