// Makes a candidate whole. The moves are in moves.cc, and the seeds in seeds.cc.

#include "tools/plan/space.h"

#include <numeric>

#include "ir/layout/syntax.h"
#include "passes/validate/strategy_faults.h"
#include "tools/base/divisors.h"
#include "tools/base/text.h"
#include "tools/check/placement.h"

namespace meshc {
namespace {

constexpr size_t kMaxAxes = 5;

/// Of `choices`, the one that differs from `wanted` by the least factor.
int64_t nearest(const std::vector<int64_t>& choices, int64_t wanted) {
  return *std::ranges::min_element(choices, {}, [&](int64_t choice) {
    return static_cast<double>(std::max(choice, wanted)) /
           static_cast<double>(std::min(choice, wanted));
  });
}

}  // namespace

Arguments Candidate::arguments() const {
  Arguments words{"--mesh", printExtents(layout.mesh), "--layout", printRules(layout.rules)};
  auto add = [&](const char* option, const std::string& value, const char* usual) {
    if (value != usual) words.insert(words.end(), {option, value});
  };
  add("--pad", llvm::join(padded, ","), "");
  add("--microbatches", std::to_string(microbatches), "1");
  add("--interleave", std::to_string(interleave), "1");
  add("--zero", std::to_string(zero), "0");
  add("--recompute", recompute, "none");
  return words;
}

Space::Space(const Validation& model, const Options& options, const Hardware& hardware)
    : profile(named::mainFunctionOf(model.module)),
      options(options),
      modelLayout(model.layout),
      nodeDevices(static_cast<int64_t>(hardware.nodeDevices)) {
  devices = options.devices.value_or(model.layout.deviceCount());
  if (!options.devices) fixedMesh = model.layout.mesh;
  if (hasStandardMesh()) fixedMesh = standardMesh(devices, options.modelParallelism);
  fixedRules = requestedRules(options);
}

Space::Axes Space::axesOf(const Extents& mesh, const Rules& rules) const {
  const Layout layout{mesh, rules};
  Axes axes;
  for (const auto& [name, size] : mesh) axes.push_back({size, {}, name});
  for (const Rule& rule : rules) {
    if (!profile.sizes.contains(rule.dimension)) continue;
    for (const int64_t axis : layout.axesOf(rule)) axes[axis].dims.insert(rule.dimension);
  }
  return axes;
}

/// Also merges the axes that do one job, and within one node, where order is idle, sorts them.
void Space::nameAxes(Axes& axes) const {
  Axes merged;
  for (const Candidate::Axis& axis : axes) {
    const auto same = std::ranges::find(merged, axis.dims, &Candidate::Axis::dims);
    if (same != merged.end()) {
      same->size *= axis.size;
    } else if (axis.size > 1) {
      merged.push_back({axis.size, axis.dims});
    }
  }
  static const std::array<std::string, 5> kRoles{"idle", "stage", "batch", "context", "model"};
  auto roleOf = [&](const Candidate::Axis& axis) {
    if (axis.dims.empty()) return 0;
    if (overlap(axis.dims, profile.stacks)) return 1;
    if (overlap(axis.dims, profile.examples)) return 2;
    return overlap(axis.dims, profile.ofParameters) ? 4 : 3;
  };
  if (devices <= nodeDevices) {
    std::ranges::sort(merged, {},
                      [&](const auto& axis) { return std::pair(roleOf(axis), axis.dims); });
  }
  std::map<int, int> counts;
  for (Candidate::Axis& axis : merged) {
    const int count = ++counts[roleOf(axis)];
    axis.name = kRoles[roleOf(axis)] + (count > 1 ? std::to_string(count) : "");
  }
  axes = merged;
}

/// Writes the layout, and pads what it does not divide.
bool Space::placeDimensions(Candidate& candidate) const {
  Layout& layout = candidate.layout = {.follows = modelLayout.follows};
  std::map<std::string, std::vector<std::string>> targets;
  candidate.stages = 1;
  candidate.waste = 1;
  for (const auto& [size, dims, name] : candidate.axes) {
    if (size > 1 && dims.empty() && options.strict) return false;
    const bool splitsExamples = overlap(dims, profile.examples);
    if (hasStandardMesh() && !fixedRules && !profile.examples.empty() &&
        splitsExamples != (name == "batch"))
      return false;
    layout.mesh.push_back({name, size});
    for (const std::string& dim : dims) targets[dim].push_back(name);
    if (overlap(dims, profile.stacks)) candidate.stages *= size;
  }
  for (const auto& [dim, names] : targets) layout.rules.push_back({dim, names});
  if (fixedRules) layout.rules = *fixedRules;

  Names padded(options.pad.begin(), options.pad.end());
  for (const auto& [dim, sizes] : profile.sizes) {
    const int64_t ways = layout.ways(layout.axesOf(dim));
    for (const int64_t size : sizes) {
      if (size % ways == 0) continue;
      const bool isStack = profile.stacks.contains(dim);
      if ((isStack ? size < ways : 2 * size <= ways) && !padded.contains(dim)) return false;
      if (!isStack) padded.insert(dim);
      candidate.waste = std::max(candidate.waste, static_cast<double>(llvm::alignTo(size, ways)) /
                                                      static_cast<double>(size));
    }
  }
  candidate.padded.assign(padded.begin(), padded.end());
  return true;
}

bool Space::settle(Candidate& candidate) const {
  if (!fixedMesh && !fixedRules) nameAxes(candidate.axes);
  if (candidate.axes.size() > (fixedMesh || fixedRules ? kMaxMeshRank : kMaxAxes) ||
      !placeDimensions(candidate)) {
    return false;
  }
  auto choose = [&](const char* option, int64_t& value, int64_t given,
                    const std::vector<int64_t>& legal) {
    value = isFree(option) ? nearest(legal, value) : given;
    return llvm::is_contained(legal, value);
  };
  auto isSplit = [&](const std::string& dim) {
    return !candidate.layout.splittingAxesOf(dim).empty();
  };
  if (llvm::none_of(profile.ofInputs, isSplit)) {
    if (options.strict && options.zero > 0) return false;
    candidate.zero = 0;
  }
  if (profile.stacks.empty()) candidate.recompute = "none";
  if (!isFree("--zero")) candidate.zero = options.zero;
  if (!isFree("--recompute")) candidate.recompute = options.recompute;
  if (!options.trains()) {
    // Its rows at a time are the user's choice, and only its parameters can be sharded.
    if (isFree("--zero") && candidate.zero > 0) candidate.zero = 3;
    candidate.recompute = "none";
  }
  return choose("--microbatches", candidate.microbatches, options.microbatches,
                microbatchCounts(candidate)) &&
         choose("--interleave", candidate.interleave, options.interleave,
                interleavings(candidate)) &&
         (candidate.stages == 1 ||
          candidate.stages * candidate.interleave <= kMaxPipelineWork / candidate.microbatches);
}

std::vector<Names> Space::familiesAndStages() const {
  std::vector<Names> all = profile.families;
  if (!profile.stacks.empty()) all.push_back(profile.stacks);
  return all;
}

int64_t Space::localRows(const Candidate& candidate) const {
  return microbatchCounts(candidate).back();
}

std::vector<int64_t> Space::microbatchCounts(const Candidate& candidate) const {
  if (!options.trains()) return {options.microbatches};
  std::set<int64_t> counts{1};
  for (const auto& [dim, sizes] : profile.sizes) {
    if (!profile.examples.contains(dim)) continue;
    const int64_t ways = candidate.layout.ways(candidate.layout.axesOf(dim));
    for (const int64_t count : divisorsOf(llvm::divideCeilSigned(*sizes.rbegin(), ways)))
      counts.insert(count);
  }
  return {counts.begin(), counts.end()};
}

std::vector<int64_t> Space::interleavings(const Candidate& candidate) const {
  if (candidate.stages == 1) return {1};
  int64_t layers = 0;
  for (const auto& [dim, sizes] : profile.sizes) {
    if (!profile.stacks.contains(dim) || candidate.layout.splittingAxesOf(dim).empty()) continue;
    for (const int64_t size : sizes)
      layers = std::gcd(layers, llvm::divideCeilSigned(size, candidate.stages));
  }
  return divisorsOf(std::max<int64_t>(layers, 1));
}

double Space::stateBytes(const Candidate& candidate) const {
  const Layout& layout = candidate.layout;
  double bytes = 0;
  for (const auto& [shape, hasGradient] : profile.variables) {
    double own = sizeof(float);
    std::set<int64_t> sharding;
    for (const std::string& dim : profile.ofInputs) {
      for (const int64_t axis : layout.axesOf(dim)) sharding.insert(axis);
    }
    for (const auto& [dim, size] : shape) {
      own *= static_cast<double>(size) / static_cast<double>(layout.ways(layout.axesOf(dim)));
      for (const int64_t axis : layout.axesOf(dim)) sharding.erase(axis);
    }
    const double shard = own / static_cast<double>(layout.ways({sharding.begin(), sharding.end()}));
    bytes += candidate.zero > 0 ? shard : own;
    if (hasGradient)
      bytes +=
          candidate.zero > 1 || (candidate.zero == 1 && candidate.microbatches == 1) ? shard : own;
  }
  return bytes;
}

}  // namespace meshc
