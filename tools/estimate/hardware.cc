#include "tools/estimate/hardware.h"

#include <cmath>
#include <numeric>

#include "llvm/Support/Format.h"
#include "passes/generate/text.h"
#include "tools/base/toml_file.h"

namespace meshc {
namespace {

enum class Range : uint8_t { Positive, NonNegative, Count, CountOrZero };

struct Key {
  const char* name;
  double Hardware::* member;
  Range range;
  const char* meaning;
};

using enum Range;
constexpr Key kKeys[] = {
    {"memory", &Hardware::memory, Positive, "Bytes"},
    {"cores", &Hardware::cores, CountOrZero,
     "If not 0, a node's devices share so many cores, and the figures are the whole node's"},
    {"multiprocessors", &Hardware::multiprocessors, CountOrZero,
     "A GPU's kernel with fewer blocks than this is slower in proportion"},
    {"peak_flops", &Hardware::peakFlops, Positive, "The f32 rate that MFU is a share of"},
    {"peak_narrow_flops", &Hardware::peakNarrowFlops, Positive, "The same for 16 bits"},
    {"product_flops", &Hardware::productFlops, Positive, "What ever larger f32 products approach"},
    {"product_narrow_flops", &Hardware::productNarrowFlops, Positive, "The same for 16 bits"},
    {"product_bandwidth", &Hardware::productBandwidth, Positive,
     "A product also takes a second for so many bytes of its matrices"},
    {"tile", &Hardware::tile, Count, "A product's rows and columns are rounded up to this"},
    {"attention_share", &Hardware::attentionShare, Positive,
     "Attention's share of a product's rate"},
    {"bandwidth", &Hardware::bandwidth, Positive,
     "Bytes a second that other kernels read and write"},
    {"operation_rate", &Hardware::operationRate, Positive,
     "They also take a second for so many simple operations"},
    {"launch", &Hardware::launch, NonNegative, "Seconds that any kernel takes"},
    {"node_devices", &Hardware::nodeDevices, Count, "Neighbouring ranks that share a node"},
    {"node_bandwidth", &Hardware::nodeBandwidth, Positive,
     "Bytes a second that a device sends within its node"},
    {"node_latency", &Hardware::nodeLatency, NonNegative,
     "Seconds for each round of messages there"},
    {"network_bandwidth", &Hardware::networkBandwidth, Positive,
     "Bytes a second that a device sends to other nodes"},
    {"network_latency", &Hardware::networkLatency, NonNegative,
     "Seconds for each round of messages there"}};

const std::vector<std::string>& builtIns() {
  static const std::vector<std::string> names{"a100", "h100", "cpu"};
  return names;
}

double readNumber(const TomlFile& file, const Key& key, const toml::node& value) {
  const double number = value.is_number() ? value.value_or(double{NAN}) : NAN;
  const bool counts = key.range == Count || key.range == CountOrZero;
  const double least = key.range == Count ? 1 : key.range == Positive ? 1e-3 : 0;
  const double most = counts ? kMaxDevices : 1e24;
  if (number >= least && number <= most && (!counts || number == std::floor(number))) return number;
  file.fail(value.source(),
            say("'{0}' must be a {1} from {2} to {3}, without quotes or a unit", key.name,
                counts ? "whole number" : "number", doubleLiteral(least), doubleLiteral(most)),
            {key.meaning});
}

std::string readChoice(const TomlFile& file, const toml::table& table, const char* key,
                       const std::vector<std::string>& choices) {
  const std::string choice = llvm::StringRef(table[key].value_or("")).trim().lower();
  if (!table.contains(key) || llvm::is_contained(choices, choice)) return choice;
  file.fail(table[key].node()->source(),
            say("'{0}' must be one of: {1}", key, llvm::join(choices, ", ")));
}

Hardware readFile(const TomlFile& file) {
  const toml::table table = file.parse();
  std::vector<std::string> names{"base", "target"};
  for (const Key& key : kKeys) names.emplace_back(key.name);
  for (const auto& [key, value] : table) {
    if (llvm::is_contained(names, key.str())) continue;
    file.fail(key.source(), say("unknown key '{0}'", key.str()),
              {suggest(key.str(), names, "keys")});
  }
  const std::string base = readChoice(file, table, "base", builtIns());
  Hardware hardware = base.empty() ? Hardware{} : readHardware(base);
  auto isGiven = [&](const char* key) {
    if (table.contains(key) || !base.empty()) return table.contains(key);
    file.fail(table.source(), say("the key '{0}' is missing", key),
              {R"(add it, or take what is missing from a built-in, as with base = "a100")"});
  };
  if (isGiven("target")) hardware.target = readChoice(file, table, "target", {"cpu", "cuda"});
  for (const Key& key : kKeys) {
    // A file that gives no count models no idle multiprocessors.
    if (key.member == &Hardware::multiprocessors && !table.contains(key.name)) continue;
    if (isGiven(key.name)) hardware.*key.member = readNumber(file, key, *table[key.name].node());
  }
  return hardware;
}

}  // namespace

Hardware Hardware::perDevice(int64_t devices) const {
  if (!isShared()) return *this;
  const double sharers = std::min(static_cast<double>(devices), nodeDevices);
  // Each device gets the same number of threads, so some cores may stay idle.
  const double own = cores >= sharers ? std::floor(cores / sharers) : cores / sharers;
  Hardware device = *this;
  for (double* rate : {&device.productFlops, &device.productNarrowFlops, &device.productBandwidth,
                       &device.bandwidth, &device.operationRate}) {
    *rate *= own / cores;
  }
  for (double* whole : {&device.memory, &device.peakFlops, &device.peakNarrowFlops}) {
    *whole /= sharers;
  }
  device.nodeBandwidth *= std::min(own, 1.0);
  return device;
}

bool isBuiltInHardware(const std::string& given) {
  return llvm::is_contained(builtIns(), llvm::StringRef(given).lower());
}

Hardware readHardware(const std::string& given) {
  const std::string name = llvm::StringRef(given).lower();
  const bool isBuiltIn = isBuiltInHardware(given);
  std::error_code error;
  if (!isBuiltIn && !std::filesystem::exists(given, error)) {
    throw Failure{{"hardware",
                   say("'{0}' is neither a file nor built-in hardware", given),
                   {suggest(given, builtIns(), "built-in kinds")}}};
  }
  Hardware hardware = readFile(
      {isBuiltIn ? (sharedFolder() / "hardware" / (name + ".toml")).string() : given, "hardware"});
  hardware.name = isBuiltIn ? name : given;
  return hardware;
}

std::string printHardware(const Hardware& hardware) {
  std::string text = say("target = \"{0}\"\n", hardware.target);
  for (const Key& key : kKeys) {
    text += llvm::formatv("# {0}.\n{1} = {2}\n", key.meaning, key.name,
                          llvm::format("%.4g", hardware.*key.member));
  }
  return text;
}

/// Where the groups lie differently among the nodes, this is the worst of them.
Spread spreadOf(const Axes& axes, const Extents& mesh, const Hardware& hardware) {
  const Layout layout{mesh};
  const auto ways = static_cast<double>(layout.ways(axes));
  const auto node = static_cast<int64_t>(hardware.nodeDevices);
  if (layout.deviceCount() <= node) return {ways, 1};
  int64_t inside = 1, stride = 1;
  for (int64_t axis = std::ssize(mesh); axis-- > 0 && node % stride == 0;
       stride *= mesh[axis].size) {
    if (llvm::is_contained(axes, axis)) inside *= std::gcd(mesh[axis].size, node / stride);
  }
  return {static_cast<double>(inside), ways / static_cast<double>(inside)};
}

}  // namespace meshc
