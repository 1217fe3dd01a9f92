// A best-first search, which tries next whichever neighbour of a known candidate promises the most.
#pragma once

#include "tools/plan/trials.h"

namespace meshc {

struct Tried {
  Candidate candidate;
  Outcome outcome;
};

struct SearchResult {
  /// Those that compile. Those that fit come first, from the fastest; the others from the smallest.
  std::vector<Tried> tried;
  /// Whether no candidate was left untried.
  bool isComplete;
};

enum class Goal : uint8_t { Fastest, AnyThatFits };

SearchResult search(const Space& space, Trials& trials, Goal goal);

}  // namespace meshc
