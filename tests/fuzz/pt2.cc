// An archive is refused, or else imported as printable text. The input is the file itself,
// or its graph and its two lists of tensors, with zeros between, which checksums would shield.
#include <zip.h>

#include <algorithm>
#include <array>
#include <random>

#include "runtime/base/error.h"
#include "tests/fuzz/input.h"
#include "tools/import/archive/values.h"
#include "tools/import/import.h"

namespace meshc::importer {
namespace {

void import_file(const std::string& path) {
  try {
    const Archive archive(path);
    const ExportedProgram program = read_program(archive);
    for (const Stored& stored : program.stored) {
      if (stored.meta.has_values && !stored.meta.dtype.empty() && stored.meta.elements() < 4096)
        fuzz::expect(std::ssize(read_floats(archive, stored)) == stored.meta.elements());
    }
    const ImportedModel model = import_model(archive, program);
    fuzz::expect(model.source.empty() != model.unsupported.empty());
    fuzz::expect(std::ranges::all_of(model.source,
                                     [](char c) { return c == '\n' || (c >= ' ' && c <= '~'); }));
  } catch (const runtime::Error& error) {
    fuzz::expect(*error.what() != '\0');
  }
}

std::string zipped(std::string_view input) {
  static const std::string kStorage(2048, '\1');
  const std::string path = "parts.pt2";
  zip_t* zip = zip_open(path.c_str(), ZIP_CREATE | ZIP_TRUNCATE, nullptr);
  const auto add = [&](const std::string& name, std::string_view bytes) {
    const zip_int64_t index =
        zip_file_add(zip, name.c_str(), zip_source_buffer(zip, bytes.data(), bytes.size(), 0), 0);
    zip_set_file_compression(zip, index, ZIP_CM_STORE, 0);
  };
  for (const char* name : {"models/model.json", "data/weights/model_weights_config.json",
                           "data/constants/model_constants_config.json"}) {
    const size_t end = std::min(input.find('\0'), input.size());
    add(name, input.substr(0, end));
    input.remove_prefix(std::min(end + 1, input.size()));
  }
  for (int i = 0; i < 48; ++i) add("data/weights/weight_" + std::to_string(i), kStorage);
  for (int i = 0; i < 4; ++i) add("data/constants/tensor_" + std::to_string(i), kStorage);
  fuzz::expect(zip_close(zip) == 0);
  return path;
}

}  // namespace
}  // namespace meshc::importer

void meshc::fuzz::parse(std::string_view input) {
  importer::import_file(input.starts_with('{') ? importer::zipped(input)
                                               : write_file("input.pt2", input));
}

extern "C" size_t LLVMFuzzerMutate(char* data, size_t size, size_t most);

/// Most changes of bytes only break the JSON. This mostly gives a key the value that it has
/// elsewhere.
extern "C" size_t LLVMFuzzerCustomMutator(char* data, size_t size, size_t most, unsigned seed) {
  std::mt19937 random(seed);
  constexpr std::array kKeys{R"("target": )",  R"("name": )",     R"("as_int": )",
                             R"("as_ints": )", R"("as_float": )", R"("as_bool": )",
                             R"("dtype": )",   R"("sizes": )",    R"("as_tensors": )"};
  const std::string key = kKeys[random() % kKeys.size()];
  std::string text(data, size);
  std::vector<std::pair<size_t, size_t>> values;
  for (size_t at = text.find(key); at != std::string::npos; at = text.find(key, at)) {
    at += key.size();
    const size_t end = text[at] == '[' ? text.find(']', at) + 1 : text.find_first_of(",}", at);
    if (end > at && end != std::string::npos) values.emplace_back(at, end - at);
  }
  if (values.empty() || random() % 4 == 0) return LLVMFuzzerMutate(data, size, most);
  const auto [from, length] = values[random() % values.size()];
  const auto [to, replaced] = values[random() % values.size()];
  text.replace(to, replaced, text.substr(from, length));
  return text.copy(data, most);
}
