// From logits to the next tokens. Only reductions read along the vocabulary, so a split one is
// never gathered. Every device gets the outputs for all rows.
#pragma once

#include "passes/decode/new_tokens.h"

namespace meshc {

/// Of a beam search.
inline constexpr int64_t kMostStopIds = 16;

/// `logits` have the rows, the new tokens and the vocabulary. Each `history` has the tokens so far
/// in the place of the vocabulary.
void chooseGreedily(named::Expr logits, const NewTokens& tokens);
/// By the scalars `temperature`, `top_k`, `top_p` and `repetition_penalty`.
void chooseAtRandom(named::Expr logits, named::Expr history, const NewTokens& tokens);
/// Scores the stop tokens, and the tokens of the best continuations that do not stop, in all beams.
void scoreContinuations(named::Expr logits, named::Expr history, const NewTokens& tokens);

}  // namespace meshc
