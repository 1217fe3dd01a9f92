// What the cost model knows of a machine. Units are bytes, seconds and operations.
#pragma once

#include <string>

#include "ir/layout/layout.h"

namespace meshc {

/// The members are the keys of a hardware file, which `printHardware` explains.
struct Hardware {
  std::string name, target;
  double memory, cores, multiprocessors;
  double peakFlops, peakNarrowFlops, productFlops, productNarrowFlops, productBandwidth, tile;
  double attentionShare, bandwidth, operationRate, launch;
  double nodeDevices, nodeBandwidth, nodeLatency, networkBandwidth, networkLatency;

  /// Whether the devices of a node are threads, which share its cores and memory, and so copy for
  /// their collectives themselves.
  bool isShared() const { return cores > 0; }
  /// What each of `devices` devices gets.
  Hardware perDevice(int64_t devices) const;
};

bool isBuiltInHardware(const std::string& given);
/// Takes a built-in's name or a file. Throws Failure.
Hardware readHardware(const std::string& given);
std::string printHardware(const Hardware& hardware);

/// How the members of a group are spread: so many on each of so many nodes.
struct Spread {
  double inside, nodes;
};
Spread spreadOf(const Axes& axes, const Extents& mesh, const Hardware& hardware);

}  // namespace meshc
