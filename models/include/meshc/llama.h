// The built-in `llama` without its inputs and loss, for models with another objective.
#pragma once

#include <functional>

#include "meshc/meshc.h"

namespace meshc {

struct Llama {
  Dim batch, length, vocab;
  /// Declares the parameters. `ids` has `batch` and `length`, and may have further dimensions.
  std::function<Tensor(Tensor ids, Tensor positions)> logits;
};

/// Reads the sizes and the family from `--set` and `--config`, and sets the default layout.
Llama llama(Model& m);

}  // namespace meshc
