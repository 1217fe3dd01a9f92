#include "passes/decode/choices.h"

#include <cmath>

#include "passes/decode/caches.h"

using namespace mlir;
using namespace meshc::named;

namespace meshc {
namespace {

/// A token whose score lies this far below the best has a weight of zero in f32. Halving that
/// range so often leaves less than the rounding of a logit.
constexpr double kLowestScore = -128;
constexpr int64_t kBisections = 30;

Expr setting(named::Builder& b, StringRef name) {
  return b(ScalarOp::create(b, NamedType::get(b.getF32Type(), {}), name));
}

Dimension vocabOf(Value logits) { return dimsOf(logits).back(); }

Expr overVocab(Reduction reduction, Expr x, const NewTokens& tokens) {
  return reduce(reduction, x, tokens.dims);
}

/// The least of `numbers` where `condition` holds.
Expr firstWhere(Expr condition, Expr numbers, DimsRef kept) {
  return reduce(Reduction::min, select(condition, numbers, INT32_MAX), kept);
}

Expr bestToken(Expr scores, const NewTokens& tokens) {
  const Expr isBest = compare(Comparison::eq, scores, overVocab(Reduction::max, scores, tokens));
  return firstWhere(isBest, scores.b->iota(vocabOf(scores)), tokens.dims);
}

Expr normalizerOf(Expr logits, const NewTokens& tokens) {
  const Expr peak = overVocab(Reduction::max, logits, tokens);
  return peak +
         named::apply<LogOp>(overVocab(Reduction::sum, named::apply<ExpOp>(logits - peak), tokens));
}

/// As transformers does, it lowers the score of each token that has occurred, whatever its sign.
Expr penalized(Expr scores, Expr history, const NewTokens& tokens) {
  named::Builder& b = *scores.b;
  const Dimension position{b.getStringAttr(kCachedPositions), dimsOf(history).back().size};
  history = reshape(history, join(dimsOf(history).drop_back(), position));
  const Dims all = join(tokens.dims, position);
  const Expr ids = broadcast(
      select(compare(Comparison::le, b.iota(position), b(tokens.places)), history, -1), all);
  const Expr counts = b(ScatterOp::create(b, typeOf(scores), broadcast(scores.literal(1), all), ids,
                                          Value(), vocabOf(scores).name.getValue()));
  const Expr penalty = setting(b, "repetition_penalty");
  const Expr lowered =
      select(compare(Comparison::lt, scores, 0), scores * penalty, scores / penalty);
  return select(compare(Comparison::gt, counts, 0), lowered, scores);
}

/// `turn` takes the turn's number and the carried values, and replaces those.
SmallVector<Expr> repeat(named::Builder& b, StringRef name, int64_t turns, ArrayRef<Expr> first,
                         function_ref<void(Expr, MutableArrayRef<Expr>)> turn) {
  uint64_t id = 0;
  for (ScanOp other : b.getInsertionBlock()->getOps<ScanOp>()) id = std::max(id, other.getId() + 1);
  const Dimension dim{b.getStringAttr(name), turns};
  const Value numbers = b.iota(dim);
  auto scan = ScanOp::createEmpty(b, LoopKind::time, dim, llvm::to_vector_of<Value>(first),
                                  static_cast<int64_t>(id));
  auto asExprs = [&](ValueRange values) {
    return llvm::map_to_vector(values, [&](Value value) { return b(value); });
  };
  b.setInsertionPointToEnd(scan.getBody());
  SmallVector<Expr> carried = asExprs(scan.getCarried());
  turn(b(scan.sliceOf(numbers)), carried);
  for (auto [next, init] : llvm::zip(carried, first)) next = broadcast(next, dimsOf(init));
  YieldOp::create(b, llvm::to_vector_of<Value>(carried));
  b.setInsertionPointAfter(scan);
  return asExprs(scan.getResults());
}

/// The highest score from which up the tokens' `weights` come to `wanted`, or else the lowest.
Expr threshold(Expr scores, Expr weights, Expr wanted, const NewTokens& tokens) {
  const Expr low = broadcast(scores.literal(kLowestScore), tokens.dims),
             high = broadcast(scores.literal(1), tokens.dims);
  return repeat(*scores.b, "halving step", kBisections, {low, high},
                [&](Expr, MutableArrayRef<Expr> bounds) {
                  const Expr middle = (bounds[0] + bounds[1]) * 0.5;
                  const Expr above = select(compare(Comparison::ge, scores, middle), weights, 0);
                  const Expr isEnough =
                      compare(Comparison::ge, overVocab(Reduction::sum, above, tokens), wanted);
                  bounds[0] = select(isEnough, middle, bounds[0]);
                  bounds[1] = select(isEnough, bounds[1], middle);
                })[0];
}

/// Gumbel's, for the run's seed, the prompt's row in the data, the position and the token.
Expr noiseFor(Expr logits, const NewTokens& tokens) {
  named::Builder& b = *logits.b;
  const Type i64 = b.getI64Type();
  const Expr key = b(ScalarOp::create(b, NamedType::get(i64, {}), "random_key")) +
                   convert(tokens.input(b, "rows", b.getI32Type(), {}), i64);
  const Dimension vocab = vocabOf(logits);
  const Expr index = convert(b(tokens.positions), i64) * static_cast<double>(vocab.size) +
                     convert(b.iota(vocab), i64);
  const Expr uniform = b(RandomOp::create(b, typeOf(logits), key, index, 0));
  // From 1 down, where the winners come from, the logarithm needs its precision near zero.
  return -named::apply<LogOp>(-named::apply<Log1pOp>(-(uniform * (1 - 0x1p-23) + 0x1p-25)));
}

void publish(StringRef name, Expr x, const NewTokens& tokens) {
  named::Builder& b = *x.b;
  Dims dims(dimsOf(x));
  for (Dimension& row : MutableArrayRef(dims).take_front(tokens.rows.size()))
    row.name = b.getStringAttr("every " + row.name.getValue());
  auto output = OutputOp::create(b, Outcome::prediction, reshape(x, dims), name);
  output.setSizesAttr(b.getDenseI64ArrayAttr(sizesOf(dims)));
  output.setInputsAttr(b.getStrArrayAttr({}));
}

void publishChoice(Expr logits, Expr ids, const NewTokens& tokens) {
  publish("ids", ids, tokens);
  publish("logprobs", gather(logits, ids, vocabOf(logits).name) - normalizerOf(logits, tokens),
          tokens);
}

}  // namespace

void chooseGreedily(Expr logits, const NewTokens& tokens) {
  publishChoice(logits, bestToken(logits, tokens), tokens);
}

void chooseAtRandom(Expr logits, Expr history, const NewTokens& tokens) {
  named::Builder& b = *logits.b;
  const Expr temperature = setting(b, "temperature");
  const Expr isRandom = compare(Comparison::gt, temperature, 0);
  Expr scores = penalized(logits, history, tokens);
  scores = (scores - overVocab(Reduction::max, scores, tokens)) / select(isRandom, temperature, 1);
  const Expr leastOfK = threshold(scores, scores.literal(1), setting(b, "top_k"), tokens);
  const Expr weights =
      select(compare(Comparison::ge, scores, leastOfK), named::apply<ExpOp>(scores), 0);
  const Expr mass = overVocab(Reduction::sum, weights, tokens) * setting(b, "top_p");
  const Expr least = named::apply<MaxOp>(leastOfK, threshold(scores, weights, mass, tokens));
  const Expr drawn = select(compare(Comparison::ge, scores, least),
                            scores + select(isRandom, noiseFor(logits, tokens), 0), -INFINITY);
  publishChoice(logits, bestToken(drawn, tokens), tokens);
}

void scoreContinuations(Expr logits, Expr history, const NewTokens& tokens) {
  named::Builder& b = *logits.b;
  const Dimension vocab = vocabOf(logits),
                  candidate{b.getStringAttr("next token"), tokens.token.size + kMostStopIds};
  const Expr normalizer = normalizerOf(logits, tokens);
  const Expr scores = penalized(logits - normalizer, history, tokens) +
                      tokens.input(b, "scores", b.getF32Type(), tokens.token);

  // The runtime gives the stop tokens behind the places for the others, and -1 elsewhere.
  InputOp::Properties properties;
  properties.setName(b.getStringAttr("candidates"));
  properties.setSizes(b.getDenseI64ArrayAttr(candidate.size));
  const Expr stops =
      b(InputOp::create(b, TypeRange{NamedType::get(b.getI32Type(), candidate)}, {}, properties));
  const Expr isStop = convert(compare(Comparison::eq, stops, b.iota(vocab)), b.getI32Type());
  const Expr open =
      select(compare(Comparison::eq, reduce(Reduction::max, isStop, vocab), 0), scores, -INFINITY);

  const auto size = static_cast<double>(vocab.size);
  const SmallVector<Expr> first{broadcast(stops, join(tokens.rows, candidate)),
                                broadcast(scores.literal(INFINITY), tokens.rows),
                                broadcast(stops.literal(-1), tokens.rows)};
  const Expr ids = repeat(b, "beam rank", tokens.token.size, first, [&](Expr rank, auto found) {
    Expr &best = found[1], &place = found[2];
    const Expr places = b.iota(tokens.token) * size + b.iota(vocab);
    const Expr isTied = named::apply<AndOp>(compare(Comparison::eq, open, best),
                                            compare(Comparison::gt, places, place));
    const Expr isLeft = named::apply<OrOp>(compare(Comparison::lt, open, best), isTied);
    best = reduce(Reduction::max, select(isLeft, open, -INFINITY), tokens.rows);
    place = firstWhere(named::apply<AndOp>(isLeft, compare(Comparison::eq, open, best)), places,
                       tokens.rows);
    const Expr id = place - named::apply<FloorDivOp>(place, place.literal(size)) * size;
    found[0] = select(compare(Comparison::eq, b.iota(candidate), rank), id, found[0]);
  })[0];

  const Dims all = join(tokens.dims, candidate);
  publish("ids", ids, tokens);
  publish("logprobs", broadcast(gather(logits, ids, vocab.name) - normalizer, all), tokens);
  publish("scores", broadcast(gather(scores, ids, vocab.name), all), tokens);
}

}  // namespace meshc
