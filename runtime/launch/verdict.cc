#include "runtime/launch/verdict.h"

#include <algorithm>
#include <map>
#include <set>

#include "runtime/base/messages.h"

namespace meshc::runtime {
namespace {

using Ranks = std::vector<Standing>;
using State = Standing::State;

template <class Test>
std::vector<int> select(const Ranks& ranks, Test test) {
  std::vector<int> chosen;
  for (int rank = 0; rank < std::ssize(ranks); ++rank) {
    if (test(ranks[rank])) chosen.push_back(rank);
  }
  return chosen;
}

std::vector<int> in_state(const Ranks& ranks, Standing::State state) {
  return select(ranks, [&](const Standing& rank) { return rank.state == state; });
}

std::string name_with_hosts(const Ranks& ranks, const std::vector<int>& chosen) {
  std::set<std::string> hosts;
  for (const int rank : chosen) hosts.insert(ranks[rank].host);
  return name_ranks(chosen) + " on " + list_names({hosts.begin(), hosts.end()});
}

/// "; rank 0 was waiting in all_reduce over batch", and so on for all but the `culprits`.
std::string where_others_were(const Ranks& ranks, const std::vector<int>& culprits) {
  std::map<std::string, std::vector<int>> places;
  for (int rank = 0; rank < std::ssize(ranks); ++rank) {
    if (std::ranges::binary_search(culprits, rank) || ranks[rank].activity.empty()) continue;
    places[(ranks[rank].waiting ? "waiting in " : "past ") + ranks[rank].activity].push_back(rank);
  }
  std::string text;
  for (const auto& [place, there] : places) {
    text += fmt::format("; {} {} {}", name_ranks(there), there.size() == 1 ? "was" : "were", place);
  }
  return text;
}

Verdict blame(const Ranks& ranks, const std::vector<int>& culprits, const std::string& deed) {
  return {kFault,
          name_with_hosts(ranks, culprits) + " " + deed + where_others_were(ranks, culprits)};
}

/// The earliest of `failures` speaks for all that say the same.
Verdict pass_on(const Ranks& ranks, const std::vector<int>& failures) {
  const Standing& first =
      ranks[std::ranges::min(failures, {}, [&](int rank) { return ranks[rank].ended; })];
  const std::vector<int> alike = select(ranks, [&](const Standing& rank) {
    return rank.state == first.state && rank.message == first.message;
  });
  if (alike.size() == ranks.size()) return {first.status, first.message};
  return {first.status, fmt::format("{}: {}{}", name_with_hosts(ranks, alike), first.message,
                                    where_others_were(ranks, failures))};
}

// Trouble spreads, so the first report may be only an echo. Deaths explain failures, and failures
// explain broken connections.
std::optional<Verdict> judge_reports(const Ranks& ranks, Milliseconds now, Timing timing) {
  const auto ripe = [&](const std::vector<int>& chosen, Milliseconds grace) {
    return std::ranges::any_of(chosen, [&](int rank) { return now - ranks[rank].ended >= grace; });
  };
  const std::vector<int> dead = in_state(ranks, State::died),
                         failures = in_state(ranks, State::failed),
                         bereft = in_state(ranks, State::lost_peer);
  if (!dead.empty()) {
    // The others need only say where they are.
    const auto is_stale = [&](const Standing& rank) {
      return rank.state == State::running && rank.heard < ranks[dead[0]].ended;
    };
    if (!ripe(dead, kMoment) && std::ranges::any_of(ranks, is_stale)) return std::nullopt;
    return blame(ranks, dead, "died");
  }
  if (failures.size() == ranks.size() || ripe(failures, timing.grace())) {
    return pass_on(ranks, failures);
  }
  if (failures.empty() && ripe(bereft, timing.grace() * 2)) return pass_on(ranks, bereft);
  return std::nullopt;
}

std::optional<Verdict> judge_delays(const Ranks& ranks, Milliseconds now, Timing timing) {
  const Milliseconds patience = timing.patience();
  const std::string limit = fmt::format(" {}", timing.remark());
  if (const std::vector<int> absent = in_state(ranks, State::missing); !absent.empty()) {
    if (now < patience) return std::nullopt;
    return Verdict{kFault, fmt::format("{} never arrived at the start-up{}; all {} ranks must "
                                       "start, meet in one place and reach rank 0 on {}",
                                       name_ranks(absent), limit, ranks.size(), ranks[0].host)};
  }
  const Milliseconds silence = now - std::ranges::min(ranks, {}, &Standing::heard).heard;
  const Milliseconds idleness = now - std::ranges::max(ranks, {}, &Standing::advanced).advanced;
  if (silence < patience && idleness < patience) return std::nullopt;
  const std::vector<int> silent =
      select(ranks, [&](const Standing& rank) { return now - rank.heard > patience / 2; });
  if (!silent.empty()) return blame(ranks, silent, "stopped responding" + limit);
  const std::vector<int> idle = select(ranks, [](const Standing& rank) { return !rank.waiting; });
  if (!idle.empty()) return blame(ranks, idle, "stalled, alive but making no progress" + limit);
  return Verdict{kFault, "all ranks are waiting, so the network or a device has stalled" + limit +
                             where_others_were(ranks, {})};
}

}  // namespace

std::optional<Verdict> judge(const Ranks& ranks, Milliseconds now, Timing timing) {
  const bool reported = std::ranges::any_of(ranks, [](const Standing& rank) {
    return rank.state != State::missing && rank.state != State::running;
  });
  return reported ? judge_reports(ranks, now, timing) : judge_delays(ranks, now, timing);
}

std::string name_ranks(const std::vector<int>& ranks) {
  std::vector<std::string> runs;
  for (size_t first = 0, last = 0; first < ranks.size(); first = ++last) {
    while (last + 1 < ranks.size() && ranks[last + 1] == ranks[last] + 1) ++last;
    runs.push_back(first == last ? fmt::to_string(ranks[first])
                                 : fmt::format("{}-{}", ranks[first], ranks[last]));
  }
  return (ranks.size() == 1 ? "rank " : "ranks ") + list_names(runs);
}

}  // namespace meshc::runtime
