#include "runtime/decoding/beam_search.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <tuple>

namespace meshc::runtime {
namespace {

/// The score of a beam that holds no sequence.
constexpr float kEmptyBeam = -1e9F;

}  // namespace

BeamSearch::BeamSearch(const DecodingSettings& settings, int64_t beams, int64_t most_tokens)
    : settings_(settings),
      most_tokens_(most_tokens),
      running_(beams, {.beam = -1, .score = kEmptyBeam}) {
  running_.front().score = 0;
}

float BeamSearch::per_token(float score, int64_t tokens) const {
  return score / static_cast<float>(std::pow(tokens, settings_.length_penalty));
}

bool BeamSearch::advance(std::vector<Candidate> candidates) {
  std::ranges::sort(candidates, {}, [](const Candidate& candidate) {
    return std::tuple(-candidate.score, candidate.beam, candidate.id);
  });
  const size_t beams = running_.size();
  const int64_t tokens = std::ssize(history_) + 1;
  running_.clear();
  for (size_t rank = 0; rank < candidates.size() && running_.size() < beams; ++rank) {
    const Candidate& candidate = candidates[rank];
    if (tokens < most_tokens_ && std::ranges::count(settings_.stop_ids, candidate.id) == 0) {
      running_.push_back(candidate);
    } else if (rank < beams) {
      finished_.push_back({candidate, tokens, per_token(candidate.score, tokens)});
    }
  }
  std::ranges::stable_sort(finished_, std::greater(), &Finished::score);
  finished_.resize(std::min(finished_.size(), beams));
  if (running_.empty()) return true;
  running_.resize(beams, {.score = kEmptyBeam});
  history_.push_back(running_);
  return finished_.size() == beams && !may_improve();
}

bool BeamSearch::may_improve() const {
  if (settings_.early_stopping == EarlyStopping::at_once) return false;
  const bool gains_by_length = settings_.early_stopping == EarlyStopping::if_unable_to_improve &&
                               settings_.length_penalty > 0;
  return per_token(running_.front().score, gains_by_length ? most_tokens_ : std::ssize(history_)) >
         finished_.back().score;
}

std::vector<Candidate> BeamSearch::best() const {
  std::vector<Candidate> tokens(finished_.front().tokens, finished_.front().last);
  for (size_t i = tokens.size() - 1; i > 0; --i) tokens[i - 1] = history_[i - 1][tokens[i].beam];
  return tokens;
}

}  // namespace meshc::runtime
