#include <numeric>

#include "tools/base/divisors.h"
#include "tools/plan/space.h"

namespace meshc {
namespace {

/// Padding wastes little of a dimension with this many entries for each device.
constexpr int64_t kEntriesWorthPadding = 16;
/// The backward pass keeps about this many bytes for each entry that a product gives.
constexpr double kKeptBytes = 2;

/// A seed leaves this share of the memory each to state and to activations.
constexpr double kStateShare = 0.6, kActivationShare = 0.3;

/// The largest divisor of `among` that `layers` fill, or all but fill.
int64_t mostStages(int64_t layers, int64_t among) {
  std::vector<int64_t> counts = divisorsOf(among);
  std::erase_if(counts, [&](int64_t stages) {
    return ((stages - layers % stages) % stages) * kEntriesWorthPadding > layers;
  });
  return counts.back();
}

}  // namespace

/// The largest divisor of `among` that splits all of `dims` well.
int64_t Space::mostWays(const Names& dims, int64_t among) const {
  for (const auto& [dim, sizes] : profile.sizes) {
    for (const int64_t size : sizes) {
      if (!dims.contains(dim)) continue;
      if (profile.stacks.contains(dim)) {
        among = mostStages(std::max<int64_t>(size / options.interleave, 1), among);
      } else if (size < kEntriesWorthPadding * among) {
        const int64_t parts = profile.examples.contains(dim) ? options.microbatches : 1;
        among = std::gcd(among, std::max<int64_t>(size / parts, 1));
      }
    }
  }
  return among;
}

/// Gives each of `jobs`, and then each other family, as many devices as it can use. Those that are
/// left over repeat the others' work.
Space::Axes Space::fill(std::vector<Names> jobs) const {
  llvm::append_range(jobs, profile.families);
  Axes axes;
  Names split;
  int64_t left = devices;
  for (const Names& job : jobs) {
    if (job.empty() || overlap(job, split)) continue;
    left /= axes.emplace_back(Candidate::Axis{mostWays(job, left), job}).size;
    split.insert(job.begin(), job.end());
  }
  axes.insert(axes.begin(), {left, {}});
  return axes;
}

/// Each family inside a node, with the examples and each possible number of stages around it.
std::vector<Space::Axes> Space::seedMeshes() const {
  if (fixedMesh && fixedRules) return {axesOf(*fixedMesh, *fixedRules)};
  if (fixedRules) {
    Extents mesh;
    for (const Rule& rule : *fixedRules) {
      for (const std::string& name : rule.axes) {
        if (!llvm::is_contained(mesh, Extent{name, 1})) mesh.push_back({name, 1});
      }
    }
    if (mesh.empty()) mesh.push_back({"idle", 1});
    // Each axis in turn goes innermost, and the others take what is left in order.
    std::vector<Axes> meshes;
    for (const size_t inner : llvm::seq(mesh.size())) {
      Axes& axes = meshes.emplace_back(axesOf(mesh, *fixedRules));
      std::swap(axes[inner], axes.back());
      int64_t left =
          devices / (axes.back().size = mostWays(axes.back().dims, std::gcd(devices, nodeDevices)));
      for (Candidate::Axis& axis : axes) {
        const int64_t ways = &axis == &axes.back() ? left : mostWays(axis.dims, left);
        axis.size *= ways;
        left /= ways;
      }
    }
    return meshes;
  }

  const auto main =
      llvm::find_if(profile.families, [&](const Names& f) { return overlap(f, profile.examples); });
  const Names examples = main == profile.families.end() ? Names() : *main;
  std::vector<Axes> meshes;
  if (fixedMesh) {
    meshes = {axesOf(*fixedMesh, modelLayout.rules), axesOf(*fixedMesh, {})};
    for (const Names& family : fixedMesh->empty() ? std::vector<Names>() : profile.families) {
      Axes axes = meshes[1];
      for (Candidate::Axis& axis : axes) axis.dims = examples;
      axes.back().dims = family;
      meshes.push_back(axes);
      for (size_t i = 0; i < axes.size() && !profile.stacks.empty(); ++i) {
        meshes.emplace_back(axes)[i].dims = profile.stacks;
      }
    }
    return meshes;
  }
  for (const Names& family : profile.families) {
    const int64_t inner = mostWays(family, std::gcd(devices, nodeDevices)), outer = devices / inner;
    for (const int64_t stages :
         divisorsOf(profile.stacks.empty() ? 1 : mostWays(profile.stacks, outer))) {
      meshes.push_back({{stages, profile.stacks}, {outer / stages, examples}, {inner, family}});
    }
  }
  llvm::append_range(meshes, contextMeshes(examples));
  meshes.push_back(fill({examples}));
  meshes.push_back(fill({profile.stacks, examples}));
  const int64_t ways = mostWays(examples, devices);
  meshes.push_back({{devices / ways, {}}, {ways, examples}});
  return meshes;
}

/// Where the examples are too few for the devices, the rest split the sequence, or tensor
/// parallelism fills a node and the sequence takes all the nodes.
std::vector<Space::Axes> Space::contextMeshes(const Names& examples) const {
  std::vector<Axes> meshes;
  const int64_t ways = mostWays(examples, devices);
  for (const Names& sequence : profile.families) {
    if (ways == devices || !overlap(sequence, profile.ofInputs) || overlap(sequence, examples))
      continue;
    meshes.push_back({{ways, examples}, {devices / ways, sequence}});
    for (Names tensor : profile.families) {
      if (overlap(tensor, profile.ofInputs)) continue;
      const int64_t inner = mostWays(tensor, std::gcd(devices, nodeDevices));
      // Between its products, the node splits the sequence further.
      Names outer = sequence;
      for (const auto& [follower, leader] : modelLayout.follows) {
        if (!sequence.contains(leader) || !profile.sizes.contains(follower) ||
            profile.conflicts(follower, tensor)) {
          continue;
        }
        outer.insert(follower);
        tensor.insert(follower);
      }
      meshes.push_back({{devices / inner, outer}, {inner, tensor}});
    }
  }
  return meshes;
}

std::vector<Candidate> Space::seeds(double memory) const {
  // For each job of the innermost axis: the two fewest stages that leave room, or else the most.
  std::map<Names, std::vector<Candidate>> byJob;
  std::vector<Candidate> seeds;
  for (const Axes& axes : seedMeshes()) {
    Candidate seed{axes};
    if (!settle(seed)) continue;
    if (stateBytes(seed) > kActivationShare * memory) seed.zero = 1;
    if (seed.stages == 1 && stateBytes(seed) > memory) seed.zero = 3;
    const double kept = kKeptBytes * profile.productEntries * static_cast<double>(seed.stages) /
                        static_cast<double>(devices) / (kActivationShare * memory);
    seed.microbatches = seed.stages > 1 ? localRows(seed) : 1;
    for (const int64_t count : microbatchCounts(seed)) {
      if (static_cast<double>(seed.microbatches) < kept) seed.microbatches = count;
    }
    if (static_cast<double>(seed.microbatches) < kept) {
      seed.recompute = "selective";
      // Activations then need all the room that sharding can make.
      if (seed.stages == 1) seed.zero = 3;
    }
    if (!settle(seed)) continue;
    // Without a pipeline, recomputing everything can be the price of needing no other exchange.
    if (Candidate lean = seed; seed.stages == 1 && seed.recompute == "selective") {
      lean.recompute = "full";
      if (settle(lean)) seeds.push_back(lean);
    }
    (fixedMesh || fixedRules || profile.stacks.empty() || axes.front().dims != profile.stacks
         ? seeds
         : byJob[axes.back().dims])
        .push_back(seed);
  }
  for (const auto& [job, own] : byJob) {
    // More stages need not leave more room, since only a mesh without any has ZeRO 3.
    const auto roomy = llvm::filter_to_vector<0>(
        own, [&](const Candidate& c) { return stateBytes(c) <= kStateShare * memory; });
    llvm::append_range(seeds, llvm::ArrayRef(roomy).take_front(2));
    if (roomy.empty()) seeds.push_back(own.back());
  }
  return seeds;
}

}  // namespace meshc
