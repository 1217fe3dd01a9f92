// What the helper makes of a file of text.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/base/files/mapped_file.h"

namespace meshc::runtime {

class TokenizedText {
 public:
  static constexpr std::string_view kSignature = "MESHCTOK";

  explicit TokenizedText(const std::string& path);

  int64_t rows() const { return rows_; }
  const std::vector<std::string>& columns() const { return columns_; }
  /// What the values of the column "label" stand for.
  const std::vector<std::string>& labels() const { return labels_; }
  void read(int column, int64_t row, std::vector<int64_t>& values) const;

 private:
  /// Throws unless the file has them.
  std::string_view bytes_at(int64_t offset, int64_t count) const;
  [[noreturn]] void refuse() const;

  MappedFile file_;
  int64_t rows_ = 0, offsets_at_ = 0;
  std::vector<std::string> columns_, labels_;
};

}  // namespace meshc::runtime
