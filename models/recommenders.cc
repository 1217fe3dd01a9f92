#include "meshc/recommenders.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "meshc/layers.h"

namespace meshc {
namespace {

/// Ranks from 0 up, in bands that are drawn equally often and within which all are equally likely.
/// Drawing takes no `exp`, whose rounding would give each kind of device other ids.
class Bands {
 public:
  Bands(Negatives::Sampler sampler, int64_t ranks) : ranks_(ranks) {
    // The last band takes the remainder, since a short one would make its ranks too likely.
    if (sampler == Negatives::Sampler::log_uniform)
      count_ = static_cast<int>(std::bit_width<uint64_t>(ranks + 1)) - 1;
  }

  Tensor draw(const Dim& draws) const {
    auto below = [&](int64_t end) {
      return cast(random_uniform({draws}, 0, static_cast<double>(end)), DType::i32);
    };
    const Tensor band = below(count_);
    // A float holds too few bits for a large catalogue.
    const Tensor high = below(1 << 15);
    const Tensor bits = high * (1 << 16) + below(1 << 16);
    Tensor start = constant(0, {}, DType::i32), size = constant(size_of(0), {}, DType::i32);
    for (int i = 1; i < count_; ++i) {
      start = where(band == i, start_of(i), start);
      size = where(band == i, size_of(i), size);
    }
    return start + bits % size;
  }

  /// The logarithm of how often each of `ranks` is expected among `draws`.
  Tensor log_expected(Tensor ranks, int64_t draws) const {
    auto in_band = [&](int i) {
      return std::log(static_cast<double>(draws) / count_ / size_of(i));
    };
    Tensor result = constant(in_band(0));
    for (int i = 1; i < count_; ++i) result = where(ranks >= start_of(i), in_band(i), result);
    return result;
  }

 private:
  static int64_t start_of(int band) { return (int64_t{1} << band) - 1; }
  double size_of(int band) const {
    return static_cast<double>((band + 1 < count_ ? start_of(band + 1) : ranks_) - start_of(band));
  }

  int64_t ranks_;
  int count_ = 1;
};

}  // namespace

Tensor sampled_cross_entropy(Tensor states, Tensor table, Tensor labels, const Dim& classes,
                             const Negatives& negatives, Where here) {
  const Caller caller(here);
  const auto& [draws, sampler, first] = negatives;
  require(first >= 0 && first < classes.size, "first_id must be one of the ids of " + classes.name);
  Shape width = table.shape();
  require(std::erase(width, classes) == 1, "the table needs the dimension " + classes.name);
  for (const Tensor& x : {states, table, labels}) {
    require(std::ranges::count(x.shape(), draws.name, &Dim::name) == 0,
            "the negatives need a dimension of their own, but " + draws.name + " is in use");
  }
  const Tensor counts = labels >= first;
  labels = where(counts, labels, kNoLabel);
  if (!draws_random()) {
    const Tensor logits = where(iota(classes) < first, -INFINITY, contract(states, table, width));
    return cross_entropy(logits, labels, classes);
  }

  // The label is a candidate like the others. A negative that equals it stays: only then do the
  // weights that minimize this loss minimize the full one, however few the negatives are.
  const Bands bands(sampler, classes.size - first);
  const int64_t candidates = draws.size + 1;
  const Tensor drawn = bands.draw(draws);
  const Tensor others = logsumexp(contract(states, gather(table, drawn + first, classes), width) -
                                      bands.log_expected(drawn, candidates),
                                  draws);
  const Tensor log_q = bands.log_expected(labels - first, candidates);
  const Tensor own = contract(states, gather(table, labels, classes), width) - log_q;
  const Tensor losses = where(counts, softplus(others - own) - log_q, 0);
  return sum(losses) / maximum(sum(broadcast(cast(counts, DType::f32), losses.shape())), 1);
}

MaskedItems mask_items(Tensor items, Tensor next, const std::vector<Tensor>& features,
                       const Dim& length, double rate, Where here) {
  const Caller caller(here);
  require(length.size > 1, "masked items need a length of 2 or more");
  require(rate >= 0 && rate <= 1, "the share of masked items must be from 0 to 1");
  const Tensor position = iota(length), newest = max(where(items == 0, 0, position), length);
  const Tensor is_full = newest == length.size - 1, last = minimum(newest + 1, length.size - 1);
  auto with_room = [&](Tensor x) { return where(is_full, shift(x, length, -1), x); };

  const Tensor known = with_room(items), is_known = known != 0, is_last = position == last;
  Tensor is_hidden = is_last;
  if (draws_random()) {
    const Tensor drawn = random_uniform(items.shape());
    is_hidden =
        is_last || (is_known && drawn < rate && drawn < max(where(is_known, drawn, 0), length));
  }
  const Tensor truth = where(is_last, gather(next, newest, length), known);
  MaskedItems masked{.items = where(is_hidden, 0, known),
                     .labels = where(is_hidden && truth != 0, truth, kNoLabel),
                     .is_event = is_known || is_last,
                     .last = last};
  for (const Tensor& x : features) masked.features.push_back(where(is_hidden, 0, with_room(x)));
  return masked;
}

}  // namespace meshc
