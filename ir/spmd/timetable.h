// The order in which the stages of a pipeline work, send and receive.
//
// A microbatch passes through numbered segments. The odd ones are the stacks, forward and then in
// reverse, and run chunk by chunk on every stage. The even ones lie between them: the one that
// turns from forward to backward runs on the last stage, and the others on the first.
#pragma once

#include <cstdint>
#include <utility>
#include <vector>

namespace meshc::spmd {

struct Turn {
  /// A send or a receive moves the buffers of `segment`, once its peer's turn comes. Only the
  /// turns that use those buffers, and later transfers, wait for it.
  /// The last two verbs share a backward run: the gradients of its inputs, then of its weights.
  enum Verb : int32_t { Run, Send, Receive, RunInputs, RunWeights };
  /// A segment, and the verb that runs it.
  using Task = std::pair<int32_t, int32_t>;

  bool isTransfer() const { return verb == Send || verb == Receive; }
  Task task() const { return {segment, isTransfer() ? Run : verb}; }

  Verb verb;
  int32_t segment, microbatch, chunk;
  /// Slots: of what the backward pass needs, of the buffers that travel between stages, and of
  /// those that a segment between stacks writes for the next.
  int32_t kept, buffer, nextBuffer;
};
inline constexpr int kTurnFields = 7;

/// The segment whose buffers a turn of `segment` reads.
inline int32_t carrierOf(int32_t segment) { return segment - 1 + segment % 2; }

struct PipelineShape {
  int32_t stages, microbatches, stacks;
  /// Of each stack, on each stage.
  int32_t chunks;
  bool hasBackward;

  int32_t turningSegment() const { return 2 * stacks; }
  int32_t segments() const { return (hasBackward ? 2 : 1) * turningSegment() + 1; }
  /// The segment that works on the same layers in the other direction.
  int32_t mirrorOf(int32_t segment) const { return 2 * turningSegment() - segment; }
};

struct Timetable {
  std::vector<std::vector<Turn>> stages;
  /// For each segment, the most slots that any stage fills at one time.
  std::vector<int32_t> keptSlots, bufferSlots;
};

/// One forward, one backward, after a warm-up that fills the pipeline. Needs at least two stages.
Timetable planTimetable(const PipelineShape& shape);

/// Once a stage has no forward work left, it waits between its backward runs, and the stages before
/// it wait for those. So in its last chunk, which `segment` runs, it sends the inputs' gradients
/// first, and computes the weights' in what was the wait. The order of transfers stays.
std::vector<Turn> deferringWeights(const std::vector<Turn>& turns, int32_t segment);

}  // namespace meshc::spmd
