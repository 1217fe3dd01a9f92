#include "tools/verify/sample.h"

#include <cmath>

#include "runtime/base/safetensors/layout.h"
#include "runtime/base/safetensors/reader.h"
#include "tools/base/diagnostics.h"
#include "tools/check/check.h"
#include "tools/import/folder.h"
#include "tools/verify/trial.h"

namespace meshc {
namespace {

constexpr const char* kBatchEntry = "meshc/batch.safetensors";
/// Its metadata has the loss, and how far rounding moves that and each gradient.
constexpr const char* kGradientsEntry = "meshc/gradients.safetensors";

constexpr double kLossTolerance = 1e-4;
/// Shares of a gradient's norm, and of all gradients'. One that is zero in theory is only rounding.
constexpr double kGradientTolerance = 1e-3, kGradientFloor = 1e-6;
/// A ReLU that rounding flips may lie anywhere, so the largest spread widens every gradient's
/// tolerance, up to this factor.
constexpr double kMostWidening = 100;

/// The bytes of a file that has the inputs as data has them.
std::string withExamplesFirst(const runtime::SafetensorsReader& file,
                              const std::map<std::string, int64_t>& movedAxes) {
  std::map<std::string, std::vector<int64_t>> shapes;
  std::map<std::string, runtime::Type> types;
  std::map<std::string, int64_t> before;
  for (const std::string& name : file.names()) {
    const runtime::StoredTensor& tensor = *file.find(name);
    types[name] = tensor.dtype != nullptr && tensor.dtype->to_floats != nullptr
                      ? runtime::Type::f32
                      : runtime::Type::i32;
    file.require_kind(tensor, types[name]);
    std::vector<int64_t>& shape = shapes[name] = tensor.shape;
    const int64_t axis =
        movedAxes.contains(name) && movedAxes.at(name) < std::ssize(shape) ? movedAxes.at(name) : 0;
    before[name] = llvm::product_of(llvm::ArrayRef(shape).take_front(axis));
    if (axis > 0) std::rotate(shape.begin(), shape.begin() + axis, shape.begin() + axis + 1);
  }
  const runtime::SafetensorsLayout layout(shapes, types);
  std::vector<int32_t> words(layout.file_bytes() / sizeof(int32_t));
  std::memcpy(words.data(), layout.head().data(), layout.head().size());
  for (const auto& [name, shape] : shapes) {
    const runtime::StoredTensor& tensor = *file.find(name);
    const int64_t rows = shape.empty() ? 1 : shape[0], runs = rows * before[name];
    const int64_t firstWord = layout.position(name) / sizeof(int32_t);
    for (int64_t run = 0; run < runs; ++run) {
      const int64_t count = tensor.elements() / runs,
                    first = (run % before[name] * rows + run / before[name]) * count;
      int32_t* out = words.data() + firstWord + run * count;
      if (types[name] == runtime::Type::f32)
        tensor.read(first, count, reinterpret_cast<float*>(out));
      if (types[name] == runtime::Type::i32) tensor.read(first, count, out);
    }
  }
  return {reinterpret_cast<const char*>(words.data()), words.size() * sizeof(int32_t)};
}

std::optional<double> noted(const runtime::SafetensorsReader& file, const std::string& key) {
  double number = 0;
  if (!file.metadata().contains(key) ||
      llvm::StringRef(file.metadata().at(key)).getAsDouble(number))
    return std::nullopt;
  return number;
}

double widened(double tolerance, double spread) {
  return std::clamp(spread, tolerance, tolerance * kMostWidening);
}

struct Gap {
  std::string name;
  double norm = 0, distance = 0;
  /// How far rounding moves PyTorch's gradient.
  double spread = 0;
};

/// A gradient that one side lacks counts as zeros.
std::vector<Gap> gapsBetween(const std::map<std::string, std::vector<float>>& ours,
                             const runtime::SafetensorsReader& file) {
  const std::vector<std::string> stored = file.names();
  std::set<std::string> names(stored.begin(), stored.end());
  for (const auto& [name, entries] : ours) names.insert(name);
  std::vector<Gap> gaps;
  for (const std::string& name : names) {
    std::vector<float> theirs;
    if (const runtime::StoredTensor* tensor = file.find(name)) {
      file.require_kind(*tensor, runtime::Type::f32);
      theirs.resize(tensor->elements());
      tensor->read(0, std::ssize(theirs), theirs.data());
    }
    const llvm::ArrayRef<float> own =
        ours.contains(name) ? llvm::ArrayRef(ours.at(name)) : llvm::ArrayRef<float>();
    Gap& gap = gaps.emplace_back(Gap{name});
    for (const auto [x, y] : llvm::zip_longest(own, theirs)) {
      gap.norm += std::pow(y.value_or(0), 2);
      gap.distance += std::pow(x.value_or(0) - y.value_or(0), 2);
    }
    gap = {name, std::sqrt(gap.norm), std::sqrt(gap.distance),
           noted(file, "spread of " + name).value_or(0)};
  }
  return gaps;
}

}  // namespace

bool hasSample(const importer::Archive& archive) { return archive.has(kGradientsEntry); }

std::string compareWithSample(const importer::Archive& archive,
                              const importer::ImportedModel& model, const std::string& folder,
                              Report& report) {
  const ScratchFolder scratch;
  writeFile(scratch / "given.safetensors", archive.read(kBatchEntry));
  writeFile(scratch / "batch.safetensors",
            withExamplesFirst(runtime::SafetensorsReader(scratch / "given.safetensors"),
                              model.moved_axes));
  writeFile(scratch / "gradients.safetensors", archive.read(kGradientsEntry));
  const runtime::SafetensorsReader expected(scratch / "gradients.safetensors");
  if (!noted(expected, "loss")) archive.fail_as_damaged("its sample has no loss");
  const double loss = noted(expected, "loss").value_or(0);

  Arguments arguments{
      "verify",           (std::filesystem::path(".") / folder / importer::kSourceFile).string(),
      "--init=" + folder, "--data=" + scratch / "batch.safetensors",
      "--steps=1",        "--optimizer=sgd"};
  if (model.has_dropout) arguments.emplace_back("--set=dropout=0");
  const Options options = parseOptions(arguments);
  ModelSource source(options.model);
  const Validation validation = diagnose(source, options, report);
  if (!validation.ok()) return "";
  const auto module = compileAndMeasure(validation, options, report);
  if (!report.ok()) return "";
  const Results actual = Trial(*module, options, 0, "the imported model").runInOrder();

  const std::vector<Gap> gaps = gapsBetween(actual.gradients, expected);
  double whole = 0, worst = 0, spread = 0;
  for (const Gap& gap : gaps) whole = std::hypot(whole, gap.norm);
  const auto shareOf = [&](double distance, double norm) {
    return distance == 0 ? 0 : distance / (norm + (whole * kGradientFloor / kGradientTolerance));
  };
  for (const Gap& gap : gaps) spread = std::max(spread, shareOf(gap.spread, gap.norm));
  std::vector<std::string> departures;
  if (!(std::abs(actual.losses.at(0) - loss) <=
        widened(kLossTolerance * std::max(std::abs(loss), 0.01),
                noted(expected, "spread").value_or(0))))
    departures.push_back(say("the loss is {0:f6}, and PyTorch's {1:f6}", actual.losses[0], loss));
  for (const auto& [name, norm, distance, ownSpread] : gaps) {
    const double share = shareOf(distance, norm);
    worst = std::max(worst, share);
    const bool agrees = share <= widened(kGradientTolerance, spread) || distance <= ownSpread;
    if (!agrees && departures.size() < 4)
      departures.push_back(say("the gradient of {0} is {1:e2} from PyTorch's, whose norm is {2:e2}",
                               name, distance, norm));
  }
  if (departures.empty()) {
    return say(
        "matches PyTorch on the sample: the loss is {0:f6} against {1:f6}, and {2} gradients agree "
        "within {3:e1}{4}\n",
        actual.losses[0], loss, gaps.size(), worst,
        worst > kGradientTolerance ? say("; rounding moves PyTorch's own by {0:e1}", spread) : "");
  }
  report.diagnostics.push_back(
      {"import-mismatch", "the imported model does not match PyTorch on the sample", departures});
  return "";
}

}  // namespace meshc
