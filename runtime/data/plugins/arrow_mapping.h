// A whole file as one of Arrow's buffers.
#pragma once

#include <arrow/buffer.h>
#include <arrow/io/file.h>

#include <memory>
#include <string>

#include "runtime/base/messages.h"

namespace meshc::runtime {

inline std::shared_ptr<arrow::Buffer> map_file(const std::string& path) {
  const auto map = [&]() -> arrow::Result<std::shared_ptr<arrow::Buffer>> {
    ARROW_ASSIGN_OR_RAISE(auto file,
                          arrow::io::MemoryMappedFile::Open(path, arrow::io::FileMode::READ));
    ARROW_ASSIGN_OR_RAISE(const int64_t size, file->GetSize());
    return file->ReadAt(0, size);
  };
  auto bytes = map();
  if (!bytes.ok()) fail("cannot read {}: {}", path, bytes.status().message());
  return *bytes;
}

}  // namespace meshc::runtime
