#include "tools/cli/import.h"

#include "runtime/base/error.h"
#include "tools/base/diagnostics.h"
#include "tools/import/folder.h"
#include "tools/load/exported_model.h"
#include "tools/verify/sample.h"

namespace meshc {

std::string importModel(const Options& options, Report& report) try {
  const importer::Archive archive(options.model);
  const importer::ExportedProgram program = importer::read_program(archive);
  const importer::ImportedModel model = importer::import_model(archive, program);
  report.diagnostics = describeUnsupported(options.model, model);
  if (!report.ok()) return "";
  const bool hasWeights = importer::write_folder(options.output, archive, program, model);
  std::string text;
  for (const std::string& note : model.notes) text += printable(note) + '\n';
  text += say(
      "wrote {0}{1}\n", printable(std::filesystem::path(options.output) / importer::kSourceFile),
      hasWeights ? " and model.safetensors" : ", but no weights, since the archive has none");
  if (!hasWeights || !model.has_loss) return text;
  if (model.draws_random)
    return text + "not compared with PyTorch, since the model draws random numbers\n";
  if (!hasSample(archive))
    return text + "not compared with PyTorch: export with meshc_export.py to record a sample\n";
  return text + compareWithSample(archive, model, options.output, report);
} catch (const runtime::Error& error) {
  throw Failure{{"import", error.what()}};
}

}  // namespace meshc
