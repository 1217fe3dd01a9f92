// What one op asks of a device or of its links, and how long that takes.
#pragma once

#include "ir/named/ops.h"
#include "ir/spmd/ops.h"
#include "tools/estimate/hardware.h"

namespace meshc {

using named::Work;

/// Nothing unless the scheduled `op` is a kernel.
std::optional<Work> workOf(mlir::Operation* op, int64_t tile);
double secondsFor(const Work& work, const Hardware& device);

/// The share of its speed that a kernel loses while an exchange runs on such a link.
double shareLostToExchange(const Work& work, double linkBandwidth, const Hardware& device);

/// For each kind of link, the bytes that a device sends and the rounds that it takes.
struct Traffic {
  struct Link {
    double bytes, rounds;
  };
  Link node, network;
};

/// Of one layer, if it goes by layer.
Traffic trafficOf(spmd::StartOp collective, const Extents& mesh, const Hardware& device);
double secondsFor(const Traffic& traffic, const Hardware& device);

/// The FLOPs of the products and attention that the outputs need, with causal attention at half,
/// and three times that in training. `recorded` is not yet differentiated.
double modelFlops(named::FunctionOp recorded);

}  // namespace meshc
