// The host's part of one prompt's beam search, by the rules of transformers.
#pragma once

#include <cstdint>
#include <vector>

#include "runtime/decoding/settings.h"

namespace meshc::runtime {

/// A token after one of the beams. Its score is the whole sequence's, with any penalty.
struct Candidate {
  int32_t beam, id;
  float logprob, score;
};

class BeamSearch {
 public:
  /// Keeps a reference to `settings`.
  BeamSearch(const DecodingSettings& settings, int64_t beams, int64_t most_tokens);

  /// The last token of each sequence that goes on. Before the first, their beams are -1.
  const std::vector<Candidate>& beams() const { return running_; }

  /// `candidates` must include the best that stop, and the best that do not. Returns whether the
  /// search has ended.
  bool advance(std::vector<Candidate> candidates);
  /// The tokens of the winner.
  std::vector<Candidate> best() const;

 private:
  struct Finished {
    Candidate last;
    int64_t tokens;
    float score;
  };

  float per_token(float score, int64_t tokens) const;
  bool may_improve() const;

  const DecodingSettings& settings_;
  int64_t most_tokens_;
  std::vector<Candidate> running_;
  /// What `running_` was after each token.
  std::vector<std::vector<Candidate>> history_;
  /// The best first.
  std::vector<Finished> finished_;
};

}  // namespace meshc::runtime
