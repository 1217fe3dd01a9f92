#include "llvm/ADT/StringExtras.h"
#include "tools/base/divisors.h"
#include "tools/base/text.h"
#include "tools/plan/space.h"

namespace meshc {
namespace {

/// The changes that most often help are tried first.
constexpr double kStrategyHope = 0.90, kResizeHope = 0.93, kAddHope = 0.95, kReorderHope = 0.96,
                 kNewFamilyHope = 0.98, kDropHope = 0.99;
/// A new pipeline starts with this many microbatches for each stage.
constexpr int64_t kMicrobatchesPerStage = 4;

std::vector<int64_t> primesOf(int64_t n) {
  std::vector<int64_t> primes = divisorsOf(n);
  std::erase_if(primes, [](int64_t divisor) { return divisorsOf(divisor).size() != 2; });
  return primes;
}

std::string describe(const Names& dims) { return llvm::join(dims, ","); }

}  // namespace

std::vector<Move> Space::moves(const Candidate& from) const {
  std::vector<Move> moves;
  addStrategyMoves(from, moves);
  if (!fixedMesh) addMeshMoves(from, moves);
  if (!fixedRules) addRuleMoves(from, moves);
  return moves;
}

/// A microbatch keeps its size, and so about its memory.
void Space::addMove(const Candidate& from, Axes axes, std::string name, double hope,
                    std::vector<Move>& moves) const {
  Candidate result = from;
  result.axes = std::move(axes);
  if (!settle(result)) return;
  if (from.microbatches > 1) {
    result.microbatches =
        std::max<int64_t>(1, from.microbatches * localRows(result) / localRows(from));
  }
  if (from.stages == 1 && result.stages > 1) {
    result.microbatches = std::max(result.microbatches, kMicrobatchesPerStage * result.stages);
  }
  if (settle(result)) moves.push_back({std::move(name), hope, std::move(result)});
}

void Space::addMeshMoves(const Candidate& from, std::vector<Move>& moves) const {
  std::vector<Names> jobs = familiesAndStages();
  jobs.emplace_back();
  for (const auto [i, axis] : llvm::enumerate(from.axes)) {
    std::vector<int64_t> factors = primesOf(axis.size);
    if (factors != std::vector{axis.size}) factors.push_back(axis.size);
    for (const int64_t factor : factors) {
      Axes smaller = from.axes;
      smaller[i].size /= factor;
      auto name = [&, &own = axis.dims](const Names& to) {
        return say("{0} from {1} to {2}", factor, describe(own), describe(to));
      };
      for (const auto [j, other] : llvm::enumerate(from.axes)) {
        Axes axes = smaller;
        axes[j].size *= factor;
        if (j != i) addMove(from, axes, name(other.dims), kResizeHope, moves);
      }
      for (const Names& job : fixedRules ? std::vector<Names>() : jobs) {
        Axes axes = smaller;
        // A pipeline sends little, and so goes outermost.
        axes.insert(axes.begin() + (job == profile.stacks ? 0 : std::ptrdiff_t(i + 1)),
                    {factor, job});
        addMove(from, axes, name(job), kNewFamilyHope, moves);
      }
    }
    if (i == 0 || devices <= nodeDevices) continue;
    Axes axes = from.axes;
    std::swap(axes[i - 1], axes[i]);
    addMove(from, axes, say("{0} before {1}", describe(axis.dims), describe(axes[i].dims)),
            kReorderHope, moves);
  }
}

void Space::addRuleMoves(const Candidate& from, std::vector<Move>& moves) const {
  for (const size_t i : llvm::seq(from.axes.size())) {
    const Names& own = from.axes[i].dims;
    auto give = [&](const Names& dims, const std::string& name, double hope) {
      Axes axes = from.axes;
      axes[i].dims = dims;
      if (axes[i].size > 1) addMove(from, axes, name, hope, moves);
    };
    for (const std::string& dim : llvm::make_first_range(profile.sizes)) {
      Names changed = own;
      if (changed.erase(dim) != 0) {
        give(changed, "without " + dim, kDropHope);
        continue;
      }
      std::erase_if(changed,
                    [&](const std::string& other) { return profile.conflicts(dim, {other}); });
      const bool displaces = changed.size() < own.size();
      changed.insert(dim);
      // Where all the others would have to go, a whole family stands a better chance.
      if (!displaces) give(changed, say("with {0} on {1}", dim, from.axes[i].name), kAddHope);
      if (displaces && changed.size() > 1) give(changed, dim + " instead", kDropHope);
    }
    for (const Names& job : familiesAndStages()) {
      give(job, say("{0} for {1}", describe(job), describe(own)), kNewFamilyHope);
    }
  }
}

void Space::addStrategyMoves(const Candidate& from, std::vector<Move>& moves) const {
  auto add = [&](const std::string& name, auto Candidate::* member, const auto& value) {
    Candidate result = from;
    result.*member = value;
    if (settle(result)) moves.push_back({name, kStrategyHope, std::move(result)});
  };
  auto addSteps = [&](const char* what, int64_t Candidate::* member,
                      const std::vector<int64_t>& legal) {
    const int64_t place = llvm::find(legal, from.*member) - legal.begin();
    for (const int64_t step : {-1, 1, -3, 3}) {
      add(say("{0} {1}", what, step), member,
          legal[std::clamp<int64_t>(place + step, 0, std::ssize(legal) - 1)]);
    }
  };
  addSteps("microbatches", &Candidate::microbatches, microbatchCounts(from));
  addSteps("interleave", &Candidate::interleave, interleavings(from));
  for (const int64_t zero : {0, 1, 2, 3})
    add(say("zero {0} to {1}", from.zero, zero), &Candidate::zero, zero);
  for (const char* kind : {"none", "selective", "full"}) {
    add(say("{0} to {1}", from.recompute, kind), &Candidate::recompute, kind);
  }
}

}  // namespace meshc
