#include "runtime/base/pack.h"

#include <cstdint>
#include <cstring>

namespace meshc::runtime {

std::string pack(const std::vector<std::string>& fields) {
  std::string bytes;
  for (const std::string& field : fields) {
    const uint64_t size = field.size();
    bytes.append(reinterpret_cast<const char*>(&size), sizeof size).append(field);
  }
  return bytes;
}

std::vector<std::string> unpack(std::string_view bytes) {
  std::vector<std::string> fields;
  for (uint64_t size = 0; bytes.size() >= sizeof size; bytes.remove_prefix(size)) {
    std::memcpy(&size, bytes.data(), sizeof size);
    bytes.remove_prefix(sizeof size);
    if (size > bytes.size()) break;
    fields.emplace_back(bytes.substr(0, size));
  }
  return fields;
}

}  // namespace meshc::runtime
