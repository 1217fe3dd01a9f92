#include "tools/build/verify.h"

#include <cmath>
#include <fstream>

#include "llvm/Support/JSON.h"
#include "runtime/safetensors/reader.h"
#include "runtime/weights/stored.h"
#include "tools/check/check.h"
#include "tools/driver/diagnostics.h"
#include "tools/driver/executable.h"

namespace meshc {
namespace {

/// Of a loss, and of a gradient's largest entry. A gradient that is mathematically zero is allowed
/// an absolute `floor`, or that share of the model's largest gradient entry if it is more.
struct Tolerances {
  double loss, gradient, floor;
};
constexpr Tolerances kFull{2e-5, 5e-5, 1e-6}, kNarrow{2e-2, 5e-2, 1e-3};
/// A higher rate would let Adam magnify rounding.
constexpr const char* kRate = "1e-4";

/// What one executable has written.
class Trial {
 public:
  Trial(mlir::ModuleOp module, const Options& options, const std::string& name) {
    const std::string executable = folder / "train", metrics = folder / "metrics";
    writeExecutable(module, options, executable);
    Arguments command{executable,
                      "--steps",
                      std::to_string(options.steps),
                      "--lr",
                      kRate,
                      "--metrics",
                      metrics,
                      "--save-gradients",
                      gradients()};
    for (const std::string& path : options.data) command.push_back("--data=" + path);
    if (!options.init.empty()) command.push_back("--init=" + options.init);
    if (const Ending ending = runProgram(command); !ending.succeeded) {
      std::string error = ending.cause;
      for (const std::string& line : ending.lines) {
        if (line.starts_with("error: ")) error = line.substr(std::strlen("error: "));
      }
      throw Failure{{"run-failed", say("{0} does not train: {1}", name, error)}};
    }
    std::ifstream lines(metrics);
    for (std::string line; std::getline(lines, line);) {
      losses.push_back(
          llvm::cantFail(llvm::json::parse(line)).getAsObject()->getNumber("loss").value_or(NAN));
    }
  }

  std::string gradients() const { return folder / "gradients.safetensors"; }

  std::vector<double> losses;

 private:
  ScratchFolder folder;
};

struct Difference {
  std::string name;
  mlir::Location location;
  double error = 0, largest = 0;
};

std::vector<float> readEntries(const runtime::SafetensorsReader& file, const std::string& name) {
  const runtime::StoredTensor& tensor = *file.find(name);
  std::vector<float> entries(tensor.elements());
  tensor.read(0, std::ssize(entries), entries.data());
  return entries;
}

std::vector<std::string> storedNamesOf(named::VariableOp op) {
  runtime::Variable variable{.name = op.getName().str(), .stacked = op.getStacked()};
  if (variable.stacked) variable.shape.push_back({.size = op.getSizes()[0]});
  return runtime::stored_names(variable);
}

/// One for each stored tensor, in the order in which the model uses them.
std::vector<Difference> compareGradients(named::ProgramOp program, const Trial& split,
                                         const Trial& whole) {
  const runtime::SafetensorsReader actual(split.gradients()), expected(whole.gradients());
  std::vector<Difference> differences;
  for (named::VariableOp op : program.getOps<named::VariableOp>()) {
    if (op.getState()) continue;
    for (const std::string& name : storedNamesOf(op)) {
      Difference& difference = differences.emplace_back(Difference{name, op.getLoc()});
      for (const auto [got, wanted] :
           llvm::zip(readEntries(actual, name), readEntries(expected, name))) {
        difference.error = std::max<double>(difference.error, std::abs(got - wanted));
        difference.largest = std::max<double>(difference.largest, std::abs(wanted));
      }
    }
  }
  return differences;
}

std::string compare(named::ProgramOp program, const Trial& split, const Trial& whole,
                    Report& report) {
  const bool isFull = program.getPrecision() == named::Precision::f32 &&
                      program.getReducePrecision() == named::Precision::f32;
  const Tolerances tolerances = isFull ? kFull : kNarrow;
  const std::vector<Difference> differences = compareGradients(program, split, whole);
  double floor = kFull.floor, worstGradient = 0, worstLoss = 0;
  for (const Difference& difference : differences)
    floor = std::max(floor, tolerances.floor * difference.largest);
  auto allowed = [&](const Difference& d) {
    return std::max(tolerances.gradient * d.largest, floor);
  };
  for (const Difference& d : differences)
    worstGradient = std::max(worstGradient, d.error / allowed(d));

  const auto departing = llvm::filter_to_vector(
      differences, [&](const Difference& d) { return d.error > allowed(d); });
  if (!departing.empty()) {
    const Difference& first = departing.front();
    report.diagnostics.push_back(
        at(first.location,
           {"departs",
            say("the gradient of '{0}' departs from one device's by {1:e2}; {2:e2} is allowed",
                first.name, first.error, allowed(first)),
            {say("{0} of {1} gradients depart", departing.size(), differences.size())}}));
  }
  for (const auto [step, got, wanted] : llvm::enumerate(split.losses, whole.losses)) {
    if (got != wanted)
      worstLoss = std::max(worstLoss, std::abs(got - wanted) / std::abs(tolerances.loss * wanted));
    if (worstLoss <= 1) continue;
    report.diagnostics.push_back(at(
        program.getLoc(),
        {"departs",
         say("the loss of step {0} is {1:e7}, but {2:e7} on one device", step + 1, got, wanted)}));
    break;
  }
  return say(
      "{0} losses and {1} gradients agree with one device's; the worst use {2:P1} and {3:P1} of "
      "their tolerances\n",
      split.losses.size(), differences.size(), worstLoss, worstGradient);
}

}  // namespace

std::string verifyModel(ModelSources& sources, const Options& options, Report& report) {
  ModelSource& source = sources.get(options.model);
  const Validation validation = diagnose(source, options, report);
  if (!validation.ok()) return "";
  const auto module = compileAndMeasure(validation, options, report);
  if (!report.ok()) return "";
  const Trial split(*module, options, "the layout");

  Options single = options.with({"--mesh=", "--layout=", "--microbatches=1", "--interleave=1",
                                 "--zero=0", "--recompute=none"});
  single.strict = false;
  Report unreported;
  const Trial whole(*compileAndMeasure(validate(source, single), single, unreported), single,
                    "one device");
  const std::string closeness = compare(named::programOf(validation.module), split, whole, report);
  return report.ok() ? closeness : "";
}

}  // namespace meshc
