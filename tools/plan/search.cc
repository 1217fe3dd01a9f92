#include "tools/plan/search.h"

#include <cmath>
#include <deque>
#include <list>

namespace meshc {
namespace {

/// The work of a search, in ops compiled. A count, unlike a deadline, gives the same plans each
/// time.
constexpr int64_t kBudget = 500'000, kBudgetForAnyThatFits = 120'000;
/// What starting the passes, and a turn of a pipeline's timetable, cost in ops.
constexpr double kOpsToStart = 200, kOpsPerTurn = 0.1;

/// A rule for a dimension that hardly any work has must gain this much to be worth reading.
constexpr double kOddRuleHandicap = 1.001;
constexpr double kAboutAsFast = 1.01, kRoomyFullness = 0.95;

/// How much longer a step takes for its padding, and for filling and draining its pipeline.
double slowdown(const Candidate& c) {
  return c.waste * (1 + static_cast<double>(c.stages - 1) /
                            static_cast<double>(c.microbatches * c.interleave));
}

class Search {
 public:
  Search(const Space& space, Trials& trials, Goal goal)
      : space(space),
        trials(trials),
        goal(goal),
        limit(static_cast<double>(trials.limit(space.devices))) {}

  SearchResult run() {
    std::vector<Lead> seeds;
    for (Candidate& seed : space.seeds(limit)) {
      if (taken.insert(keyOf(seed)).second) seeds.push_back({nullptr, {.result = std::move(seed)}});
    }
    tryAll(seeds);
    const auto budget =
        static_cast<double>(goal == Goal::Fastest ? kBudget : kBudgetForAnyThatFits);
    while (spent < budget && (goal == Goal::Fastest || !anyFits)) {
      const std::vector<Lead> next = takeMostPromising();
      if (next.empty()) break;
      tryAll(next);
    }
    std::vector<Tried> ranked(tried.begin(), tried.end());
    std::ranges::stable_sort(ranked, {}, [&](const Tried& t) {
      // Of equally fast ones, the simplest.
      const bool fits = t.outcome.fits();
      return std::tuple(!fits, static_cast<float>(fits ? secondsOf(t) : t.outcome.fullness()),
                        t.candidate.arguments().size(), t.candidate.zero, t.outcome.peak);
    });
    preferPlainest(ranked);
    return {ranked, leads.empty() && unexpanded.empty()};
  }

 private:
  struct Lead {
    const Tried* from;
    Move move;
    std::string key;
    /// Of the memory: what its state takes, and what the rest of `from` did.
    double state = 0, rest = 0;
  };
  /// What a move multiplied time and the rest of the memory by when it was last tried, beyond what
  /// was foreseen.
  struct Effect {
    double time, memory;
  };

  static std::string keyOf(const Candidate& candidate) {
    return llvm::join(candidate.arguments(), " ");
  }

  double secondsOf(const Tried& t) const {
    auto isOdd = [&](const Rule& rule) { return !space.profile.isMajor(rule.dimension); };
    return t.outcome.times.step *
           (llvm::any_of(t.candidate.layout.rules, isOdd) ? kOddRuleHandicap : 1);
  }

  /// Of those that are about as fast as the first, one that leaves memory to spare and needs the
  /// fewest options takes its place.
  void preferPlainest(std::vector<Tried>& ranked) const {
    const auto slower = std::ranges::find_if(ranked, [&](const Tried& t) {
      return !t.outcome.fits() || secondsOf(t) > kAboutAsFast * secondsOf(ranked[0]);
    });
    const auto plainest = std::ranges::min_element(ranked.begin(), slower, {}, [](const Tried& t) {
      return std::tuple(t.outcome.fullness() > kRoomyFullness, t.candidate.arguments().size(),
                        t.candidate.layout.mesh.size());
    });
    if (plainest != slower) std::rotate(ranked.begin(), plainest, plainest + 1);
  }

  /// A candidate that is a little too large is worth going on from. Until one fits, size counts
  /// more.
  double score(double seconds, double fullness) const {
    return fullness <= 1 ? seconds : seconds * 1.05 * std::pow(fullness, anyFits ? 1 : 4);
  }
  double score(const Tried* t) const {
    return score(secondsOf(*t), t->outcome.fullness()) * (t->outcome.communicatesTooMuch ? 2 : 1);
  }

  double promise(const Lead& lead) const {
    const auto known = effects.find(lead.move.name);
    const Effect effect =
        known != effects.end() ? known->second : Effect{lead.move.hope, lead.move.hope};
    return score(foreseenSeconds(lead) * effect.time, lead.state + lead.rest * effect.memory);
  }

  double restOf(const Tried& t) const {
    return std::max(t.outcome.fullness() - space.stateBytes(t.candidate) / limit, 1e-9);
  }

  static double foreseenSeconds(const Lead& lead) {
    return lead.from->outcome.times.step * slowdown(lead.move.result) /
           slowdown(lead.from->candidate);
  }

  /// Listing a candidate's moves takes time too, so it waits until that candidate is the best left.
  void expandBest() {
    for (size_t i = 0; i < Trials::kAtOnce && !unexpanded.empty(); ++i) {
      const auto best =
          std::ranges::min_element(unexpanded, {}, [&](const Tried* t) { return score(t); });
      auto isBetter = [&](const Lead& lead) { return promise(lead) < 0.9 * score(*best); };
      if (std::ranges::count_if(leads, isBetter) >= std::ptrdiff_t{Trials::kAtOnce}) return;
      const double rest = restOf(**best);
      for (Move& move : space.moves((*best)->candidate)) {
        std::string key = keyOf(move.result);
        const double state = space.stateBytes(move.result) / limit;
        if (!taken.contains(key))
          leads.push_back({*best, std::move(move), std::move(key), state, rest});
      }
      unexpanded.erase(best);
    }
  }

  /// No two by the same move, as the first will tell what the second is worth.
  std::vector<Lead> takeMostPromising() {
    std::vector<Lead> chosen;
    while (chosen.empty() && !(leads.empty() && unexpanded.empty())) {
      expandBest();
      std::vector<std::pair<double, const Lead*>> order;
      for (const Lead& lead : leads) order.emplace_back(promise(lead), &lead);
      std::ranges::stable_sort(order, {}, [](const auto& entry) { return entry.first; });
      Names moves;
      for (const Lead* lead : llvm::make_second_range(order)) {
        if (chosen.size() == Trials::kAtOnce) break;
        if (taken.contains(lead->key) || !moves.insert(lead->move.name).second) continue;
        taken.insert(lead->key);
        chosen.push_back(*lead);
      }
      leads.remove_if([&](const Lead& lead) { return taken.contains(lead.key); });
    }
    return chosen;
  }

  void tryAll(const std::vector<Lead>& chosen) {
    const auto candidates =
        llvm::map_to_vector<0>(chosen, [](const Lead& lead) { return lead.move.result; });
    for (const auto& [lead, c, outcome] : llvm::zip(chosen, candidates, trials.run(candidates))) {
      const int64_t turns = c.stages == 1 ? 0 : c.stages * c.microbatches * c.interleave;
      // A candidate that does not compile mostly fails early.
      spent += kOpsToStart + static_cast<double>(outcome ? outcome->ops : space.profile.ops / 2) +
               kOpsPerTurn * static_cast<double>(turns);
      if (lead.from != nullptr) {
        effects[lead.move.name] = outcome ? Effect{outcome->times.step / foreseenSeconds(lead),
                                                   restOf({c, *outcome}) / lead.rest}
                                          : Effect{2, 1};
      }
      if (!outcome) continue;
      anyFits |= outcome->fits();
      unexpanded.push_back(&tried.emplace_back(Tried{c, *outcome}));
    }
  }

  const Space& space;
  Trials& trials;
  Goal goal;
  double limit, spent = 0;
  bool anyFits = false;
  std::deque<Tried> tried;
  std::vector<const Tried*> unexpanded;
  std::list<Lead> leads;
  Names taken;
  std::map<std::string, Effect> effects;
};

}  // namespace

SearchResult search(const Space& space, Trials& trials, Goal goal) {
  return Search(space, trials, goal).run();
}

}  // namespace meshc
