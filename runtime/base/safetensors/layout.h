// Where everything lies in a safetensors file, so that many writers can fill one.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "runtime/base/program.h"

namespace meshc::runtime {

class SafetensorsLayout {
 public:
  /// A tensor is f32 unless `types` says otherwise. `metadata` joins the header's own.
  explicit SafetensorsLayout(const std::map<std::string, std::vector<int64_t>>& shapes,
                             const std::map<std::string, Type>& types = {},
                             const std::map<std::string, std::string>& metadata = {});

  /// All that precedes the first tensor.
  const std::string& head() const { return head_; }
  int64_t file_bytes() const { return std::ssize(head_) + data_bytes_; }
  /// Where in the file a tensor begins.
  int64_t position(const std::string& name) const { return std::ssize(head_) + offsets_.at(name); }

 private:
  std::string head_;
  std::map<std::string, int64_t> offsets_;
  int64_t data_bytes_ = 0;
};

}  // namespace meshc::runtime
