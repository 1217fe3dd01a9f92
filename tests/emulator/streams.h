// Streams are queues. Their work is put off, and then run in a random order that they allow.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "tests/emulator/order.h"

namespace meshc::emulator {

struct Capture;

struct Operation {
  std::string name;
  std::function<void()> run;
  std::function<bool()> ready = [] { return true; };
  /// While it is not ready: the streams whose queued work it needs.
  std::function<std::vector<cudaStream_t>()> awaited;
  /// The bytes that it takes by value, which a graph would freeze.
  std::string arguments;
  /// What the host had seen end when it queued this.
  Clock host;
};

cudaStream_t create_stream();
void destroy_stream(cudaStream_t stream);

/// Faults unless this is a live stream of the calling thread's GPU.
void require_stream(cudaStream_t stream);

/// Under capture, at each launch of the graph instead.
void enqueue(cudaStream_t stream, Operation operation);

/// Runs work until `done`, which the stream's work brings about, and says whether it got there.
/// Faults on a deadlock.
bool run_until(cudaStream_t stream, const std::function<bool()>& done);
/// The host has seen this work end, so all that it queues from now on follows it.
void show_host(const Clock& clock);

/// Runs work until the stream is empty, and says whether it is.
bool finish(cudaStream_t stream);
void finish_all_streams();

}  // namespace meshc::emulator

/// The type behind cudaStream_t.
struct CUstream_st {
  uint32_t id;
  int gpu;
  std::deque<meshc::emulator::Operation> queue;
  meshc::emulator::Clock clock;
  std::shared_ptr<meshc::emulator::Capture> capture;
  /// The nodes of that capture which its next one follows, numbered from 1 in the place of epochs.
  meshc::emulator::Clock captured;
};
