#include "tools/import/folder.h"

#include <fmt/format.h>

#include <filesystem>

#include "runtime/base/checksums.h"
#include "runtime/base/error.h"
#include "runtime/base/files/atomic_file.h"
#include "runtime/base/safetensors/layout.h"
#include "runtime/base/safetensors/reader.h"
#include "runtime/base/tensors/stored.h"
#include "tools/import/archive/values.h"

namespace meshc::importer {
namespace {

constexpr const char* kImportedKey = "meshc_imported";

/// The first line tells whether the rest is still what was printed.
std::string with_heading(std::string_view source) {
  return fmt::format("// Written by `meshc import`, and yours to edit. Checksum: {}\n\n{}",
                     runtime::to_hex(runtime::checksum(source)), source);
}

void check_replaceable(const std::string& source, const std::string& weights) {
  const auto refuse = [](const std::string& path, const char* cause) {
    throw runtime::Error(fmt::format("{} {}; move it, or give -o another folder", path, cause));
  };
  if (std::filesystem::exists(source)) {
    const runtime::MappedFile file(source);
    const std::string_view text = file.bytes();
    if (text != with_heading(text.substr(std::min(text.find("\n\n"), text.size() - 2) + 2)))
      refuse(source, "has been edited, or is not from an import");
  }
  if (std::filesystem::exists(weights) &&
      !runtime::SafetensorsReader(weights).metadata().contains(kImportedKey))
    refuse(weights, "holds weights that are not from an import");
}

void write_weights(runtime::AtomicFile& file, const Archive& archive,
                   const std::vector<const Stored*>& tensors) {
  static const std::map<std::string, runtime::Type> kKept{
      {"F32", runtime::Type::f32}, {"BF16", runtime::Type::bf16}, {"F16", runtime::Type::f16}};
  std::map<std::string, Sizes> shapes;
  std::map<std::string, runtime::Type> types;
  for (const Stored* stored : tensors) {
    shapes[stored->name] = stored->meta.sizes;
    if (kKept.contains(stored->meta.dtype)) types[stored->name] = kKept.at(stored->meta.dtype);
  }
  const runtime::SafetensorsLayout layout(shapes, types, {{kImportedKey, "1"}});
  file.write_at(0, layout.head());
  for (const Stored* stored : tensors) {
    if (kKept.contains(stored->meta.dtype)) {
      file.write_at(layout.position(stored->name), read_bytes(archive, *stored));
      continue;
    }
    const std::vector<float> values = read_floats(archive, *stored);
    file.write_at(layout.position(stored->name),
                  {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(float)});
  }
  file.sync();
}

}  // namespace

bool write_folder(const std::string& folder, const Archive& archive, const ExportedProgram& program,
                  const ImportedModel& model) {
  const std::string source_path = folder + "/" + kSourceFile,
                    weights_path = runtime::weights_path(folder);
  check_replaceable(source_path, weights_path);
  std::vector<const Stored*> tensors;
  bool has_weights = true;
  for (const Stored& stored : program.stored) {
    if ((stored.kind != Stored::Kind::parameter && !model.states.contains(stored.name)) ||
        stored.meta.dtype.empty())
      continue;
    tensors.push_back(&stored);
    has_weights = has_weights && stored.meta.has_values;
  }
  std::filesystem::create_directories(folder);
  runtime::AtomicFile source(source_path), weights(weights_path);
  source.write_at(0, with_heading(model.source));
  source.sync();
  if (has_weights) {
    write_weights(weights, archive, tensors);
    weights.publish();
  } else {
    std::filesystem::remove(weights_path);
  }
  source.publish();
  return has_weights;
}

}  // namespace meshc::importer
