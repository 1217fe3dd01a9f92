#include "tests/emulator/streams.h"

#include <algorithm>
#include <list>
#include <set>
#include <utility>

#include "tests/emulator/graphs.h"
#include "tests/emulator/machine.h"

namespace meshc::emulator {
namespace {

std::list<CUstream_st> streams;
Clock host_clock;

void run_head(CUstream_st& stream) {
  const Operation operation = std::move(stream.queue.front());
  stream.queue.pop_front();
  stream.clock.join(operation.host);
  actor = {.operation = operation.name.c_str(),
           .clock = &stream.clock,
           .gpu = stream.gpu,
           .stream = stream.id,
           .operation_start = actor.epoch + 1,
           .epoch = actor.epoch};
  actor.start_block();
  operation.run();
  stream.clock.advance(stream.id, actor.epoch);
}

bool run_any() {
  std::vector<cudaStream_t> ready;
  for (CUstream_st& stream : streams) {
    if (!stream.queue.empty() && stream.queue.front().ready()) ready.push_back(&stream);
  }
  if (ready.empty()) return false;
  run_head(*ready[choose(ready.size())]);
  return true;
}

/// Nothing can run. Work that the host has yet to queue may change that, unless waits form a cycle.
void reject_cycle(cudaStream_t stream, std::vector<cudaStream_t>& path,
                  std::set<cudaStream_t>& visited) {
  if (auto first = std::ranges::find(path, stream); first != path.end()) {
    std::string message = "deadlock; each of these waits for the next:";
    for (; first != path.end(); ++first) {
      message += "\n  " + (*first)->queue.front().name + " on GPU " + std::to_string((*first)->gpu);
    }
    fault(message);
  }
  if (!visited.insert(stream).second) return;
  path.push_back(stream);
  for (cudaStream_t other : stream->queue.front().awaited()) reject_cycle(other, path, visited);
  path.pop_back();
}

}  // namespace

cudaStream_t create_stream() {
  static uint32_t count = 0;
  require(count < 1U << kStreamBits, "too many streams for the emulator");
  return &streams.emplace_back(CUstream_st{.id = count++, .gpu = current_gpu()});
}

void destroy_stream(cudaStream_t stream) {
  require(finish(stream), "destroying a stream whose work cannot finish");
  streams.remove_if([&](const CUstream_st& other) { return &other == stream; });
}

void require_stream(cudaStream_t stream) {
  require(std::ranges::any_of(streams, [&](const CUstream_st& other) { return &other == stream; }),
          "using the default stream, or one that was destroyed");
  require(stream->gpu == current_gpu(), "using a stream of another GPU than the current one");
}

void enqueue(cudaStream_t stream, Operation operation) {
  reject_frozen_arguments(stream, operation);
  if (stream->capture != nullptr) {
    return submit(stream, [operation](cudaStream_t lane) { enqueue(lane, operation); });
  }
  operation.host = host_clock;
  stream->queue.push_back(std::move(operation));
  while (choose(4) == 0 && run_any()) {
  }
}

bool run_until(cudaStream_t stream, const std::function<bool()>& done) {
  while (!done()) {
    if (run_any()) continue;
    std::vector<cudaStream_t> path;
    std::set<cudaStream_t> visited;
    reject_cycle(stream, path, visited);
    return false;
  }
  return true;
}

void show_host(const Clock& clock) { host_clock.join(clock); }

bool finish(cudaStream_t stream) {
  if (!run_until(stream, [&] { return stream->queue.empty(); })) return false;
  show_host(stream->clock);
  return true;
}

void finish_all_streams() {
  for (CUstream_st& stream : streams) require(finish(&stream), "waiting for work that cannot end");
}

}  // namespace meshc::emulator
