#include "runtime/decoding/decoder.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

#include "runtime/base/messages.h"
#include "runtime/base/tensors/random.h"
#include "runtime/decoding/beam_search.h"
#include "runtime/decoding/host_call.h"
#include "runtime/decoding/prefill.h"

namespace meshc::runtime {
namespace {

StepScalars scalars_for(const DecodingSettings& settings) {
  // No count of tokens, and no share of their weight, reaches this.
  constexpr float kKeepsAll = 1e30F;
  return {.random_key = static_cast<int64_t>(stream_for(settings.seed, Purpose::sampling)),
          .temperature = settings.samples ? static_cast<float>(settings.temperature) : 0,
          .top_k = settings.top_k > 0 ? static_cast<float>(settings.top_k) : kKeepsAll,
          .top_p = settings.top_p < 1 ? std::max(static_cast<float>(settings.top_p), 1 / kKeepsAll)
                                      : kKeepsAll,
          .repetition_penalty = static_cast<float>(settings.repetition_penalty)};
}

const Function& step_for(const Program& program, const DecodingSettings& settings) {
  const bool is_plain =
      program.decoding.beams > 1 || (!settings.samples && settings.repetition_penalty == 1);
  return function_named(program, is_plain ? kDecodeFunction : kSampleFunction);
}

struct Sequence {
  Prompt prompt;
  int64_t tokens_left;
  /// The token that the next step reads, and how many there are up to it.
  int32_t id, length;
  std::optional<BeamSearch> search;
};

class Decoder {
 public:
  Decoder(Engine& engine, const DecodingSettings& settings)
      : program_(engine.program()),
        decoding_(program_.decoding),
        settings_(settings),
        prefill_(engine),
        step_(engine, step_for(program_, settings)),
        slots_(prefill_.slots()) {}

  /// Returns whether any sequence is under way.
  bool admit(const std::function<std::optional<Prompt>()>& next_prompt) {
    std::vector<Prefill::Job> jobs;
    for (int64_t slot = 0; slot < std::ssize(slots_) && has_prompts_; ++slot) {
      if (slots_[slot] || !prefill_.can_fill(slot)) continue;
      std::optional<Prompt> prompt = next_prompt();
      has_prompts_ = prompt.has_value();
      if (!prompt) break;
      const std::span ids(slots_[slot].emplace(begin(std::move(*prompt))).prompt.ids);
      jobs.push_back({slot, ids.first(ids.size() - (decoding_.has_source() ? 0 : 1))});
    }
    prefill_.run(std::move(jobs));
    return std::ranges::any_of(slots_, [](const auto& slot) { return slot.has_value(); });
  }

  std::vector<NewToken> step() {
    for_each_sequence([&](int64_t slot, Sequence& sequence) { bind(slot, sequence); });
    for (int64_t i = 0; i < candidates(); ++i) {
      const int64_t stop = i - decoding_.beams;
      const bool is_stop = stop >= 0 && stop < std::ssize(settings_.stop_ids);
      step_.set("candidates", i, is_stop ? settings_.stop_ids[stop] : -1);
    }
    step_.run(scalars_for(settings_));
    std::vector<NewToken> tokens;
    for_each_sequence([&](int64_t slot, Sequence& sequence) {
      ++sequence.length;
      const bool has_ended = sequence.search
                                 ? extend_beams(slot, sequence, *sequence.search, tokens)
                                 : extend(slot, sequence, tokens);
      if (has_ended) slots_[slot].reset();
    });
    return tokens;
  }

 private:
  int64_t candidates() const { return decoding_.beams + decoding_.most_stop_ids; }

  template <class Visit>
  void for_each_sequence(Visit visit) {
    for (int64_t slot = 0; slot < std::ssize(slots_); ++slot) {
      if (std::optional<Sequence>& own = slots_[slot]) visit(slot, *own);
    }
  }

  Sequence begin(Prompt prompt) const {
    const int64_t size = std::ssize(prompt.ids);
    const int64_t room = room_after(decoding_, settings_, size, fmt::format("row {}", prompt.row));
    const bool has_source = decoding_.has_source();
    const auto id = static_cast<int32_t>(has_source ? decoding_.start : prompt.ids.back());
    Sequence sequence{std::move(prompt), room, id, static_cast<int32_t>(has_source ? 1 : size)};
    if (decoding_.beams > 1) sequence.search.emplace(settings_, decoding_.beams, room);
    return sequence;
  }

  void bind(int64_t slot, const Sequence& sequence) {
    step_.set("rows", slot, static_cast<int32_t>(sequence.prompt.row));
    step_.set("source_lengths", slot, static_cast<int32_t>(sequence.prompt.ids.size()));
    for (int64_t beam = 0; beam < decoding_.beams; ++beam) {
      const int64_t place = slot * decoding_.beams + beam;
      const Candidate last =
          sequence.search ? sequence.search->beams()[beam] : Candidate{.beam = -1};
      step_.set("ids", place, last.beam < 0 ? sequence.id : last.id);
      step_.set("lengths", place, sequence.length);
      step_.set("parents", place, last.beam);
      step_.set("scores", place, std::bit_cast<int32_t>(last.score));
    }
  }

  float number(const char* output, int64_t place, const Sequence& sequence) const {
    const auto value = std::bit_cast<float>(step_.output(output)[place]);
    if (!std::isnan(value)) return value;
    fail("the model's logits for row {} are not finite; check the model and its weights",
         sequence.prompt.row);
  }

  bool extend(int64_t slot, Sequence& sequence, std::vector<NewToken>& tokens) const {
    sequence.id = step_.output("ids")[slot];
    const bool is_last =
        --sequence.tokens_left == 0 || std::ranges::count(settings_.stop_ids, sequence.id) > 0;
    tokens.push_back(
        {sequence.prompt.row, sequence.id, number("logprobs", slot, sequence), is_last});
    return is_last;
  }

  bool extend_beams(int64_t slot, const Sequence& sequence, BeamSearch& search,
                    std::vector<NewToken>& tokens) const {
    const auto ids = step_.output("ids").subspan(slot * candidates(), candidates());
    std::vector<Candidate> scored;
    for (int64_t i = 0; i < candidates(); ++i) {
      if (ids[i] < 0 || std::ranges::count(ids.first(i), ids[i]) > 0) continue;
      for (int32_t beam = 0; beam < decoding_.beams; ++beam) {
        const int64_t place = (slot * decoding_.beams + beam) * candidates() + i;
        scored.push_back(
            {beam, ids[i], number("logprobs", place, sequence), number("scores", place, sequence)});
      }
    }
    if (!search.advance(std::move(scored))) return false;
    for (const Candidate& token : search.best())
      tokens.push_back({sequence.prompt.row, token.id, token.logprob, /*is_last=*/false});
    tokens.back().is_last = true;
    return true;
  }

  const Program& program_;
  const Decoding& decoding_;
  const DecodingSettings& settings_;
  Prefill prefill_;
  HostCall step_;
  std::vector<std::optional<Sequence>> slots_;
  bool has_prompts_ = true;
};

}  // namespace

void decode(Engine& engine, const DecodingSettings& settings,
            const std::function<std::optional<Prompt>()>& next_prompt,
            const std::function<bool(const NewToken&)>& take) {
  Decoder decoder(engine, settings);
  while (decoder.admit(next_prompt)) {
    if (!std::ranges::all_of(decoder.step(), take)) return;
  }
}

}  // namespace meshc::runtime
