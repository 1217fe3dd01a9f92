#include "tools/load/exported_model.h"

#include "runtime/base/error.h"
#include "tools/base/diagnostics.h"

namespace meshc {

bool isExportedProgram(const std::string& path) {
  return llvm::StringRef(path).ends_with_insensitive(".pt2");
}

std::vector<Diagnostic> describeUnsupported(const std::string& path,
                                            const importer::ImportedModel& model) {
  std::vector<Diagnostic> diagnostics;
  for (const auto& [what, origin, count] : model.unsupported) {
    Diagnostic& diagnostic =
        diagnostics.emplace_back(Diagnostic{.code = "unsupported-op",
                                            .message = say("cannot import {0}", what),
                                            .file = origin.file.empty() ? path : origin.file,
                                            .line = origin.line});
    if (!origin.module.empty())
      diagnostic.notes.push_back(say("in the module {0}{1}", origin.module,
                                     count > 1 ? say(", and {0} more times", count - 1) : ""));
  }
  if (!diagnostics.empty())
    diagnostics.back().notes.emplace_back(
        "write such lines with other ops, or move them out of forward, and export again");
  return diagnostics;
}

std::string sourceOfExported(const std::string& path) {
  try {
    const importer::Archive archive(path);
    const importer::ImportedModel model = importer::import_model(
        archive, importer::read_program(archive), /*uses_python_lines=*/true);
    if (model.unsupported.empty()) return model.source;
    Diagnostic all{
        .code = "unsupported-op", .message = "some ops cannot be imported", .file = path};
    for (const Diagnostic& each : describeUnsupported(path, model))
      all.notes.push_back(say("{0}:{1}: {2}", each.file, each.line, each.message));
    throw Failure{all};
  } catch (const runtime::Error& error) {
    throw Failure{{"import", error.what()}};
  }
}

}  // namespace meshc
