// Losses and objectives for models that rank a large catalogue.
#pragma once

#include "meshc/meshc.h"

namespace meshc {

/// The ids that a sampled softmax draws, with replacement, once for the whole batch.
struct Negatives {
  enum class Sampler : uint8_t {
    /// For ids in order of falling frequency: the first, the next 2, the next 4, and so on, are
    /// drawn equally often.
    log_uniform,
    uniform,
  };
  Dim count;
  Sampler sampler = Sampler::log_uniform;
  /// Lower ids, such as that of padding, are no classes, and as labels do not count.
  int64_t first_id = 0;
};

/// `cross_entropy` of the products of `states` with the rows of `table`. Training estimates it from
/// the rows of the label and the negatives, each weighed by one over its chance of being drawn.
Tensor sampled_cross_entropy(Tensor states, Tensor table, Tensor labels, const Dim& classes,
                             const Negatives& negatives, Where where = Where::current());

/// Sessions in which some events are hidden. Those have 0 for their item and their features.
struct MaskedItems {
  Tensor items;
  std::vector<Tensor> features;
  /// The hidden items, and `kNoLabel` elsewhere.
  Tensor labels;
  /// Booleans: false at the padding.
  Tensor is_event;
  /// The position of each session's last event.
  Tensor last;
};

/// Takes the inputs of `Model::from_events`. The item that follows a session joins it, hidden, and
/// a full row drops its first event for that. Training also hides each other event with probability
/// `rate`, but never all.
MaskedItems mask_items(Tensor items, Tensor next, const std::vector<Tensor>& features,
                       const Dim& length, double rate, Where where = Where::current());

}  // namespace meshc
