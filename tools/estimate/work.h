// What one op asks of a device or of its links, and how long that takes.
#pragma once

#include "ir/named/ops.h"
#include "tools/estimate/hardware.h"

namespace meshc {

/// `numElements` for all the dimensions that meet in an op, whose product may pass 2^63.
double entriesOf(named::DimsRef dims);

struct Work {
  enum class Kind : uint8_t { Product, Attention, Loop };
  Kind kind;
  /// FLOPs, or a loop's simple operations.
  double operations;
  double bytes;
  bool isNarrow = false;
};

/// Nothing unless the scheduled `op` is a kernel.
std::optional<Work> workOf(mlir::Operation* op, int64_t tile);
double secondsFor(const Work& work, const Hardware& device);

/// For each kind of link, the bytes that a device sends and the rounds that it takes.
struct Traffic {
  struct Link {
    double bytes, rounds;
  };
  Link node, network;
};

Traffic trafficOf(mlir::Operation* collective, const Extents& mesh, const Hardware& device);
double secondsFor(const Traffic& traffic, const Hardware& device);

/// Three times the FLOPs of the products and attention that the loss needs, with causal attention
/// at half. `recorded` is not yet differentiated.
double modelFlops(named::ProgramOp recorded);

}  // namespace meshc
