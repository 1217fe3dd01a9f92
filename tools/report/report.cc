#include "tools/report/report.h"

#include "tools/base/output.h"
#include "tools/base/text.h"
#include "tools/check/check.h"
#include "tools/estimate/estimate.h"
#include "tools/formats/formats.h"
#include "tools/report/page.h"
#include "tools/report/sections.h"

namespace fs = std::filesystem;
using nlohmann::json;

namespace meshc {
namespace {

json pageData(mlir::ModuleOp module, const Validation& validation, const Options& options,
              Report report) {
  named::FunctionOp function = named::mainFunctionOf(module);
  Costs& costs = *report.costs;
  const Hardware hardware = hardwareOf(options);
  const auto other =
      hardware.target == options.target ? nullptr : scheduleFor(hardware, validation);
  Timeline timeline;
  costs.estimate = estimate(other ? named::mainFunctionOf(*other) : function, hardware,
                            *validation.source, options, &timeline);

  SourceLines sources;
  json data;
  data["check"] = json::parse(formatJson(report));
  data["model"] = function.getProgram().getModel().str();
  data["command"] = "meshc " + shellWords(options.arguments);
  data["target"] = costs.target;
  data["targetNote"] = otherTargetNote(costs);
  // A list, as a script would reorder the keys of an object that look like numbers.
  data["mesh"] = costs.mesh;
  data["microbatches"] = options.microbatches;
  data["zero"] = options.zero;
  data["memoryLimit"] = options.memoryLimit.value_or(0);
  data["tensors"] = tensorsSection(validation, sources);
  data["memory"] = memorySection(function, costs);
  data["timeline"] = timelineSection(timeline, costs.estimate->step_seconds, options.trains());
  data["collectives"] = collectivesSection(function, costs, sources);
  data["sources"] = sources.all();
  return data;
}

}  // namespace

void reportModel(ModelSources& sources, const Options& options, Report& report) {
  if (options.output.empty()) throw std::invalid_argument("report needs -o, the path of its page");
  writeOutput(options, [&] {
    ModelSource& source = sources.get(options.model);
    const fs::path output = checkedOutput("-o", options.output, inputFiles(options, source));
    // Beside the output, so that the page can be renamed there.
    const ScratchFolder staging(output.parent_path());
    const Validation validation = diagnose(source, options, report);
    if (!validation.ok()) return;
    const auto module = compileAndMeasure(validation, options, report);
    writeFile(staging / "page", pageWith(pageData(*module, validation, options, report)));
    fs::rename(staging / "page", output);
  });
}

}  // namespace meshc
