#include "tools/verify/trial.h"

#include <cmath>
#include <fstream>
#include <random>

#include "llvm/Support/Endian.h"
#include "llvm/Support/JSON.h"
#include "llvm/Support/MemoryBuffer.h"
#include "runtime/base/safetensors/layout.h"
#include "runtime/base/safetensors/reader.h"
#include "runtime/base/tensors/random.h"
#include "runtime/base/tensors/stored.h"
#include "tools/base/diagnostics.h"
#include "tools/toolchain/executable.h"
#include "tools/toolchain/toolchain.h"

namespace meshc {
namespace {

/// A higher rate would let Adam magnify rounding.
constexpr const char* kRate = "1e-4";

std::vector<llvm::json::Object> readJsonLines(const std::string& path) {
  std::vector<llvm::json::Object> objects;
  std::ifstream lines(path);
  for (std::string line; std::getline(lines, line);) {
    objects.push_back(*llvm::cantFail(llvm::json::parse(line)).getAsObject());
  }
  return objects;
}

/// Those of floats, or those of integers.
template <class Element>
std::map<std::string, std::vector<Element>> readTensors(const std::string& path) {
  std::map<std::string, std::vector<Element>> tensors;
  const runtime::SafetensorsReader file(path);
  for (const std::string& name : file.names()) {
    const runtime::StoredTensor& tensor = *file.find(name);
    if ((tensor.dtype->to_floats != nullptr) != std::is_floating_point_v<Element>) continue;
    std::vector<Element>& entries = tensors[name];
    entries.resize(tensor.elements());
    tensor.read(0, std::ssize(entries), entries.data());
  }
  return tensors;
}

/// After its header, a file of saved weights holds only floats.
void perturb(const std::string& path, double share, uint64_t seed) {
  const auto file = llvm::WriteThroughMemoryBuffer::getFile(path);
  if (!file) throw std::system_error(file.getError(), path);
  const llvm::MutableArrayRef<char> bytes = (*file)->getBuffer();
  std::mt19937_64 random(seed);
  for (size_t at = sizeof(uint64_t) + llvm::support::endian::read64le(bytes.data());
       at < bytes.size(); at += sizeof(float)) {
    float weight = 0;
    std::memcpy(&weight, &bytes[at], sizeof weight);
    weight = static_cast<float>(weight * (random() % 2 == 0 ? 1 + share : 1 - share));
    std::memcpy(&bytes[at], &weight, sizeof weight);
  }
}

}  // namespace

void writeInitialWeights(named::ProgramOp program, const std::string& folder) {
  std::map<std::string, std::vector<int64_t>> shapes;
  const auto parameters = llvm::make_filter_range(
      program.getOps<named::VariableOp>(), [](named::VariableOp op) { return op.isWeight(); });
  for (named::VariableOp op : parameters) {
    for (const std::string& name : op.getStoredNames()) shapes[name] = op.getStoredShape();
  }
  const runtime::SafetensorsLayout layout(shapes);
  std::string bytes = layout.head();
  bytes.resize(layout.file_bytes());
  for (named::VariableOp op : parameters) {
    if (op.getInitial() == named::Distribution::file)
      throw Failure{
          {"run-failed", say("'{0}' has no initial value; give --init", op.getSymName())}};
    const runtime::Initializer initializer{static_cast<runtime::Initializer::Kind>(op.getInitial()),
                                           op.getA().convertToDouble(),
                                           op.getB().convertToDouble()};
    std::vector<float> entries(llvm::product_of(op.getStoredShape()));
    for (const std::string& name : op.getStoredNames()) {
      runtime::draw(initializer, runtime::stream_for(0, runtime::Purpose::initial_values, name), 0,
                    std::ssize(entries), entries.data());
      std::memcpy(&bytes[layout.position(name)], entries.data(), entries.size() * sizeof(float));
    }
  }
  std::filesystem::create_directory(folder);
  writeFile(runtime::weights_path(folder), bytes);
}

Trial::Trial(mlir::ModuleOp module, Options options, int64_t rows, std::string name)
    : options(std::move(options)), rows(rows), name(std::move(name)) {
  writeExecutable(module, this->options, folder / "train");
}

void Trial::execute(const std::string& weights, Arguments arguments) const {
  arguments.insert(arguments.begin(), folder / "train");
  if (!weights.empty()) arguments.push_back("--init=" + weights);
  const Ending ending = runProgram(arguments);
  if (ending.succeeded) return;
  std::string error = ending.cause;
  for (const std::string& line : ending.lines) {
    if (line.starts_with("error: ")) error = line.substr(std::strlen("error: "));
  }
  throw Failure{{"run-failed", say("{0} does not run: {1}", name, error)}};
}

Results Trial::predict() const {
  const ScratchFolder out;
  const std::string file = out / "predictions.safetensors";
  Arguments arguments{"--eval-rows", std::to_string(rows), "--predict", file};
  for (const std::string& path : options.data) arguments.push_back("--data=" + path);
  execute(options.init, arguments);
  return {.predictions = readTensors<float>(file), .predictedIds = readTensors<int32_t>(file)};
}

Results Trial::run() const {
  if (options.trains()) return runFrom(options.init);
  return options.predicts() ? predict() : generate();
}

/// A sequence that stops early is filled up with -1.
Results Trial::generate() const {
  const ScratchFolder out;
  Arguments arguments{"--eval-rows",    std::to_string(rows), "--predict",
                      out / "lines",    "--max-new-tokens",   std::to_string(options.steps),
                      "--temperature=0"};
  for (const std::string& path : options.data) arguments.push_back("--data=" + path);
  execute(options.init, arguments);
  Results results;
  std::vector<int32_t>& ids = results.predictedIds["ids"];
  for (const llvm::json::Object& line : readJsonLines(out / "lines")) {
    const size_t end = ids.size() + options.steps;
    for (const llvm::json::Value& id : *line.getArray("ids"))
      ids.push_back(static_cast<int32_t>(id.getAsInteger().value_or(-1)));
    ids.resize(end, -1);
    results.predictions["logprob"].push_back(
        static_cast<float>(line.getNumber("logprob").value_or(NAN)));
  }
  return results;
}

Results Trial::runFrom(const std::string& weights, const Arguments& more) const {
  const ScratchFolder out;
  Arguments training{"--steps",
                     std::to_string(options.steps),
                     "--lr",
                     kRate,
                     "--metrics",
                     out / "steps",
                     "--save-gradients",
                     out / "gradients"};
  Arguments evaluation{"--steps",         "0", "--eval-rows", std::to_string(rows), "--metrics",
                       out / "evaluation"};
  for (const std::string& path : options.data) {
    training.push_back("--data=" + path);
    evaluation.push_back("--eval-data=" + path);
  }
  llvm::append_range(training, more);
  execute(weights, training);
  Results results{.gradients = readTensors<float>(out / "gradients")};
  for (const llvm::json::Object& step : readJsonLines(out / "steps")) {
    results.losses.push_back(step.getNumber("loss").value_or(NAN));
  }
  if (rows == 0) return results;
  execute(weights, evaluation);
  const std::vector<llvm::json::Object> lines = readJsonLines(out / "evaluation");
  for (const auto& [metric, value] : *lines.at(0).getObject("eval")) {
    if (metric != "examples") results.metrics[metric.str()] = value.getAsNumber().value_or(NAN);
  }
  return results;
}

Results Trial::runPerturbed(double share, uint64_t seed) const {
  const ScratchFolder out;
  Arguments saving{"--steps", "0", "--save", out / "weights"};
  if (options.lora > 0) saving.emplace_back("--merge");
  execute(options.init, saving);
  perturb(runtime::weights_path(out / "weights"), share, seed);
  return runFrom(out / "weights");
}

}  // namespace meshc
