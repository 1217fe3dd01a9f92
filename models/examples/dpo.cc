// Direct preference optimization (Rafailov et al., 2023) of any model that `llama` serves.

#include <meshc/layers.h>
#include <meshc/llama.h>

using namespace meshc;

MESHC_MODEL(dpo, Model& m) {
  const Llama model = llama(m);
  const Dim &batch = model.batch, &length = model.length, &vocab = model.vocab;
  const double beta = m.setting("beta", 0.1, training_key(""));

  // Both answers go through the model together, along `pair`.
  const Dim pair{"pair", 2};
  const Tensor is_chosen = iota(pair) == 0;
  auto read = [&](const std::string& answer) {
    const Tensor ids = m.input(answer + "_input_ids", {batch, length}, vocab);
    m.pad_rows(ids, 0);
    return std::pair{ids, m.labels(answer + "_labels", {batch, length}, vocab)};
  };
  const auto [chosen, chosen_labels] = read("chosen");
  const auto [rejected, rejected_labels] = read("rejected");
  auto join = [&](Tensor x, Tensor y) {
    return broadcast(where(is_chosen, x, y), {batch, pair, length});
  };
  const Tensor ids = join(chosen, rejected);
  const Tensor next = shift(join(chosen_labels, rejected_labels), length, -1, kNoLabel);

  auto log_likelihood = [&] {
    const Tensor logits = model.logits(ids, iota(length));
    return sum(where(next == kNoLabel, 0, gather(logits, next, vocab) - logsumexp(logits, vocab)),
               length);
  };
  const Tensor policy = log_likelihood();
  const Tensor reward = beta * (policy - m.with_initial_weights(log_likelihood));
  const Tensor margin = sum(where(is_chosen, reward, -reward), pair);
  m.minimize(mean(softplus(-margin)));
  m.metric("margin", mean(margin), Better::higher);
  m.metric("accuracy", mean(cast(margin > 0, DType::f32)), Better::higher);
}
