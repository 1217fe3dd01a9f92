#include "runtime/data/recipes/masking.h"

#include <algorithm>
#include <cmath>

namespace meshc::runtime {

Masking::Masking(const std::vector<Input>& inputs, const Tokenizer& tokenizer)
    : tokenizer_(&tokenizer),
      tokens_(input_for(inputs, Role::Part::tokens)),
      mask_(input_for(inputs, Role::Part::mask)),
      labels_(input_for(inputs, Role::Part::labels)),
      mask_token_(tokenizer.id_of("mask_token", inputs[tokens_])),
      noise_(inputs[tokens_].role.noise),
      most_labels_(inputs[labels_].limited_by.empty() ? row_length(inputs[labels_])
                                                      : inputs[labels_].most_labels),
      vocabulary_(std::min(tokenizer.size(), inputs[tokens_].indexed_size)) {}

int32_t Masking::replacement_for(int32_t token, RandomStream& random) const {
  const int64_t tenth = random.below(10);
  if (tenth < 8) return mask_token_;
  if (tenth == 8) return token;
  const auto other = static_cast<int32_t>(random.below(vocabulary_));
  return tokenizer_->is_special(other) ? token : other;
}

void Masking::apply(RandomStream& random, Example& example) const {
  std::vector<int32_t>& tokens = example[tokens_];
  const auto is_candidate = [&](size_t i) {
    return example[mask_][i] != 0 && !tokenizer_->is_special(tokens[i]);
  };
  int64_t candidates = 0;
  for (size_t i = 0; i < tokens.size(); ++i) candidates += is_candidate(i) ? 1 : 0;
  int64_t wanted =
      std::clamp<int64_t>(std::llround(noise_ * static_cast<double>(candidates)), 1, most_labels_);
  for (size_t i = 0; i < tokens.size(); ++i) {
    if (!is_candidate(i) || !random.picks(wanted, candidates)) continue;
    example[labels_][i] = tokens[i];
    tokens[i] = replacement_for(tokens[i], random);
  }
}

}  // namespace meshc::runtime
