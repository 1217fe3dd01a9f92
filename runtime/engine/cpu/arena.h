#pragma once

#include <cstddef>
#include <cstdint>

namespace meshc::runtime::cpu {

/// All of a device's memory: one page-aligned mapping, in huge pages where the system grants them.
class Arena {
 public:
  explicit Arena(int64_t bytes);
  Arena(const Arena&) = delete;
  Arena& operator=(const Arena&) = delete;
  ~Arena();

  std::byte* data() const { return data_; }
  int64_t bytes() const { return bytes_; }

 private:
  std::byte* data_;
  int64_t bytes_;
};

}  // namespace meshc::runtime::cpu
