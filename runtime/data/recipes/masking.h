// Hides some of an example's tokens, and labels them.
#pragma once

#include <cstdint>

#include "runtime/data/recipes/random_stream.h"
#include "runtime/data/recipes/recipe.h"

namespace meshc::runtime {

class Masking {
 public:
  Masking(const std::vector<Input>& inputs, const Tokenizer& tokenizer);

  /// Of the tokens that it labels, 8 in 10 become the mask token, 1 another token, and 1 stays.
  /// It leaves padding and special tokens alone.
  void apply(RandomStream& random, Example& example) const;

 private:
  int32_t replacement_for(int32_t token, RandomStream& random) const;

  const Tokenizer* tokenizer_;
  int tokens_, mask_, labels_;
  int32_t mask_token_;
  double noise_;
  int64_t most_labels_, vocabulary_;
};

}  // namespace meshc::runtime
