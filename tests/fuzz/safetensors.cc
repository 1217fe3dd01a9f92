// A file is refused, or else every tensor lies within it. The input is a header, a zero, and data.
#include "runtime/base/safetensors/reader.h"
#include "runtime/engine/device/device.h"
#include "tests/fuzz/input.h"

namespace meshc::runtime {
namespace {

void read_all(const std::string& bytes) {
  try {
    const SafetensorsReader file(fuzz::write_file("input.safetensors", bytes));
    for (const std::string& name : file.names()) {
      const StoredTensor& tensor = *file.find(name);
      if (!tensor.dtype) continue;
      fuzz::expect(tensor.elements() <= std::ssize(bytes));
      for (int64_t i = 0; i < tensor.elements(); ++i) fuzz::expect(!tensor.text_at(i).empty());
    }
  } catch (const std::runtime_error& error) {
    fuzz::expect(std::string_view(error.what()).find("input.safetensors") != std::string::npos);
  }
}

}  // namespace
}  // namespace meshc::runtime

void meshc::fuzz::parse(std::string_view input) {
  runtime::read_all(std::string(input));
  const uint64_t length = std::min(input.find('\0'), input.size());
  std::string file(reinterpret_cast<const char*>(&length), sizeof length);
  runtime::read_all(file.append(std::string(input).erase(length, 1)));
}
