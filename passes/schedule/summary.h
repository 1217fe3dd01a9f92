// What a call of a scheduled function costs each device.
#pragma once

#include "passes/schedule/arena.h"

namespace meshc {

struct Summary {
  /// In bytes. Buffers share the arena over time, so it may be smaller than their sum.
  struct Memory {
    int64_t parameters = 0, gradients = 0, optimizer = 0, activations = 0, cache = 0, arena = 0;
  };
  /// `count` calls in a step, with `elements` and `bytes` entering each.
  struct Collective {
    std::string kind;
    std::vector<std::string> axes;
    int64_t elements, bytes, count;
  };

  /// Mesh dimensions that something is exchanged over. A device sends to at most `peers` members
  /// directly, rather than as part of a sum or a gather.
  struct Group {
    Axes axes;
    int64_t peers;
  };

  /// Of the whole model, without padding.
  int64_t parameters = 0;
  Memory memory;
  int64_t overlapBudget = 0;
  /// In a pipeline, those of the stage that exchanges the most bytes.
  std::vector<Collective> collectives;
  /// Of all the program's functions, as the arena is.
  std::vector<Group> groups;
  /// From the largest down.
  std::vector<PlacedBuffer> buffers;
};

Summary summarize(named::FunctionOp function);

}  // namespace meshc
