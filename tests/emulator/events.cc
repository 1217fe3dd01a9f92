// CUDA's events. Their times are the host's, when it ran them.
#include <cuda_runtime_api.h>

#include <chrono>
#include <memory>
#include <vector>

#include "tests/emulator/graphs.h"
#include "tests/emulator/machine.h"
#include "tests/emulator/streams.h"

using namespace meshc::emulator;

/// The type behind cudaEvent_t.
struct CUevent_st {
  struct Record {
    cudaStream_t stream;
    bool reached = false;
    Clock clock;
    std::chrono::steady_clock::time_point time;
  };
  /// A record under capture, which each launch of the graph makes anew.
  struct Edge {
    std::weak_ptr<Capture> capture;
    Clock captured;
    std::shared_ptr<Record> launched;
  };

  int gpu;
  bool timed;
  /// The latest record is one of these.
  std::shared_ptr<Record> latest;
  std::shared_ptr<Edge> edge;
};

namespace {

using Record = CUevent_st::Record;

std::shared_ptr<Record> record_on(cudaStream_t stream) {
  const auto record = std::make_shared<Record>(Record{.stream = stream});
  enqueue(stream, {.name = "an event", .run = [record] {
                     record->reached = true;
                     record->clock = record->stream->clock;
                     record->time = std::chrono::steady_clock::now();
                   }});
  return record;
}

void wait_on(cudaStream_t stream, const std::shared_ptr<Record>& record) {
  enqueue(stream, {.name = "a wait for an event",
                   .run = [=] { stream->clock.join(record->clock); },
                   .ready = [=] { return record->reached; },
                   .awaited = [=] { return std::vector{record->stream}; }});
}

const Record& visible_record(cudaEvent_t event) {
  require_no_capture("asking about an event");
  require(event->edge == nullptr,
          "illegal capture: asking about an event that lies within a graph");
  require(event->latest != nullptr, "asking about an event that was never recorded");
  return *event->latest;
}

}  // namespace

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned int flags) {
  *event = new CUevent_st{.gpu = current_gpu(), .timed = (flags & cudaEventDisableTiming) == 0};
  return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  delete event;
  return cudaSuccess;
}

cudaError_t cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t stream, unsigned int flags) {
  const auto lock = lock_machine();
  require_stream(stream);
  require(event->gpu == stream->gpu, "recording an event on another GPU's stream");
  const bool external = flags == cudaEventRecordExternal;
  require(stream->capture != nullptr || !external,
          "an external event is recorded outside a capture");
  event->latest = nullptr;
  event->edge = nullptr;
  if (stream->capture == nullptr || external) {
    submit(stream, [event](cudaStream_t lane) { event->latest = record_on(lane); });
  } else {
    const auto edge = event->edge = std::make_shared<CUevent_st::Edge>();
    submit(stream, [edge](cudaStream_t lane) { edge->launched = record_on(lane); });
    *edge = {stream->capture, stream->captured};
  }
  return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return cudaEventRecordWithFlags(event, stream, cudaEventRecordDefault);
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned int flags) {
  const auto lock = lock_machine();
  require_stream(stream);
  require(flags == cudaEventWaitDefault, "waits for external events are not emulated");
  const auto edge = event->edge;
  if (edge == nullptr) {
    require(event->latest != nullptr, "waiting for an event that was never recorded");
    require(stream->capture == nullptr, "illegal capture: waiting for work from outside it");
    wait_on(stream, event->latest);
    return cudaSuccess;
  }
  const std::shared_ptr<Capture> capture = edge->capture.lock();
  require(capture != nullptr, "illegal capture: waiting for an event of one that has ended");
  if (stream->capture == nullptr) {
    require(stream->gpu == event->gpu, "graphs over several GPUs are not emulated");
    stream->capture = capture;
    capture->lanes.push_back(stream);
  }
  require(stream->capture == capture, "illegal capture: merging two of them");
  stream->captured.join(edge->captured);
  submit(stream, [edge](cudaStream_t lane) { wait_on(lane, edge->launched); });
  return cudaSuccess;
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
  const auto lock = lock_machine();
  const Record& record = visible_record(event);
  if (!record.reached &&
      (choose(2) == 0 || !run_until(record.stream, [&] { return record.reached; }))) {
    return cudaErrorNotReady;
  }
  show_host(record.clock);
  return cudaSuccess;
}

cudaError_t cudaEventElapsedTime(float* ms, cudaEvent_t start, cudaEvent_t end) {
  const auto lock = lock_machine();
  const Record &first = visible_record(start), &last = visible_record(end);
  require(start->timed && end->timed && start->gpu == end->gpu,
          "timing events that keep no time, or of two GPUs");
  require(first.reached && last.reached, "timing an event that has not been reached");
  *ms = std::chrono::duration<float, std::milli>(last.time - first.time).count();
  return cudaSuccess;
}
