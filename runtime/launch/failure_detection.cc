#include "runtime/launch/failure_detection.h"

#include <algorithm>
#include <map>
#include <set>

#include "runtime/base/messages.h"

namespace meshc::runtime {
namespace {

using Ranks = std::vector<RankStatus>;
using State = RankStatus::State;

template <class Test>
std::vector<int> select(const Ranks& ranks, Test test) {
  std::vector<int> chosen;
  for (int rank = 0; rank < std::ssize(ranks); ++rank) {
    if (test(ranks[rank])) chosen.push_back(rank);
  }
  return chosen;
}

std::vector<int> in_state(const Ranks& ranks, RankStatus::State state) {
  return select(ranks, [&](const RankStatus& rank) { return rank.state == state; });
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

JobFailure blame(const Ranks& ranks, const std::vector<int>& culprits, const std::string& problem) {
  return {kExitFailure,
          name_with_hosts(ranks, culprits) + " " + problem + where_others_were(ranks, culprits)};
}

/// The earliest of `failures` speaks for all that say the same.
JobFailure first_failure(const Ranks& ranks, const std::vector<int>& failures) {
  const RankStatus& first =
      ranks[std::ranges::min(failures, {}, [&](int rank) { return ranks[rank].failed_at; })];
  const std::vector<int> alike = select(ranks, [&](const RankStatus& rank) {
    return rank.state == first.state && rank.message == first.message;
  });
  if (alike.size() == ranks.size()) return {first.status, first.message};
  return {first.status, fmt::format("{}: {}{}", name_with_hosts(ranks, alike), first.message,
                                    where_others_were(ranks, failures))};
}

// Failures cascade, so the first report may not be the root cause. Deaths explain failures, and
// failures explain broken connections.
std::optional<JobFailure> failure_from_reports(const Ranks& ranks, Milliseconds now,
                                               Timeouts timeouts) {
  const auto older_than = [&](const std::vector<int>& chosen, Milliseconds grace) {
    return std::ranges::any_of(chosen,
                               [&](int rank) { return now - ranks[rank].failed_at >= grace; });
  };
  const std::vector<int> dead = in_state(ranks, State::died),
                         failures = in_state(ranks, State::failed),
                         disconnected = in_state(ranks, State::lost_peer);
  if (!dead.empty()) {
    // The others need only say where they are.
    const auto is_stale = [&](const RankStatus& rank) {
      return rank.state == State::running && rank.last_heard < ranks[dead[0]].failed_at;
    };
    if (!older_than(dead, kGraceAfterDeath) && std::ranges::any_of(ranks, is_stale))
      return std::nullopt;
    return blame(ranks, dead, "died");
  }
  if (failures.size() == ranks.size() || older_than(failures, timeouts.grace_period())) {
    return first_failure(ranks, failures);
  }
  if (failures.empty() && older_than(disconnected, timeouts.grace_period() * 2))
    return first_failure(ranks, disconnected);
  return std::nullopt;
}

std::optional<JobFailure> failure_from_delays(const Ranks& ranks, Milliseconds now,
                                              Timeouts timeouts) {
  const Milliseconds stall_limit = timeouts.stall_limit();
  const std::string limit = fmt::format(" {}", timeouts.describe());
  if (const std::vector<int> absent = in_state(ranks, State::missing); !absent.empty()) {
    if (now < stall_limit) return std::nullopt;
    return JobFailure{kExitFailure,
                      fmt::format("{} never arrived at the start-up{}; all {} ranks must "
                                  "start, meet in one place and reach rank 0 on {}",
                                  name_ranks(absent), limit, ranks.size(), ranks[0].host)};
  }
  const Milliseconds silence =
      now - std::ranges::min(ranks, {}, &RankStatus::last_heard).last_heard;
  const Milliseconds idleness =
      now - std::ranges::max(ranks, {}, &RankStatus::last_progress).last_progress;
  if (silence < stall_limit && idleness < stall_limit) return std::nullopt;
  const std::vector<int> silent = select(
      ranks, [&](const RankStatus& rank) { return now - rank.last_heard > stall_limit / 2; });
  if (!silent.empty()) return blame(ranks, silent, "stopped responding" + limit);
  const std::vector<int> idle = select(ranks, [](const RankStatus& rank) { return !rank.waiting; });
  if (!idle.empty()) return blame(ranks, idle, "stalled, alive but making no progress" + limit);
  return JobFailure{kExitFailure, "all ranks are waiting, so the network or a device has stalled" +
                                      limit + where_others_were(ranks, {})};
}

}  // namespace

std::optional<JobFailure> detect_failure(const Ranks& ranks, Milliseconds now, Timeouts timeouts) {
  const bool reported = std::ranges::any_of(ranks, [](const RankStatus& rank) {
    return rank.state != State::missing && rank.state != State::running;
  });
  return reported ? failure_from_reports(ranks, now, timeouts)
                  : failure_from_delays(ranks, now, timeouts);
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
