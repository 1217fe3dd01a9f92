#include "runtime/library/api.h"

#include <unistd.h>

#include <atomic>
#include <exception>
#include <filesystem>
#include <memory>
#include <new>
#include <string>

#include "runtime/base/host_limits.h"
#include "runtime/base/mesh.h"
#include "runtime/base/messages.h"
#include "runtime/decoding/decoder.h"
#include "runtime/library/compiled_model.h"
#include "runtime/library/predictor.h"

using namespace meshc::runtime;

struct meshc_model {  // NOLINT(readability-identifier-naming)
  const Program& program = compiled_program();
  std::unique_ptr<Target> target = compiled_target();
  std::unique_ptr<Engine> engine;
  /// Null in a build for generating, which has `settings` instead.
  std::unique_ptr<Predictor> predictor;
  DecodingSettings settings;
  /// A child that is forked has none of its threads.
  pid_t process = ::getpid();
  /// Whoever ends the last of a call and the handle deletes the model.
  enum class State : uint8_t { idle, busy, closed };
  std::atomic<State> state = State::idle;
};

namespace {

thread_local std::string last_error;

template <class Work>
int reporting_errors(const Work& work) noexcept {
  try {
    work();
    return 0;
  } catch (const std::bad_alloc&) {
    last_error = "out of memory";
  } catch (const std::exception& error) {
    last_error = error.what();
  } catch (...) {
    last_error = "the callback threw an exception";
  }
  return 1;
}

template <class T>
T& required(T* pointer, const char* name) {
  if (pointer == nullptr) fail("'{}' is null", name);
  return *pointer;
}

template <class T>
std::span<const T> required_list(const T* first, int64_t count, const char* name) {
  if (count < 0) fail("the count of '{}' is negative", name);
  return {count == 0 ? nullptr : &required(first, name), static_cast<size_t>(count)};
}

template <class Work>
int with_model(meshc_model* model, const Work& work) {
  return reporting_errors([&] {
    using State = meshc_model::State;
    if (required(model, "model").process != ::getpid())
      fail("the model was opened in another process; open it after the fork");
    if (State idle = State::idle; !model->state.compare_exchange_strong(idle, State::busy))
      fail("the model is serving another call; wait for that, or open it a second time");
    const auto release = [](meshc_model* own) {
      if (own->state.exchange(State::idle) == State::closed) delete own;
    };
    const std::unique_ptr<meshc_model, decltype(release)> held(model, release);
    work(*model);
  });
}

int list_tensors(meshc_model* model, std::span<const meshc_tensor> (Predictor::*list)() const,
                 const meshc_tensor** tensors, int32_t* count) {
  return reporting_errors([&] {
    const Predictor* predictor = required(model, "model").predictor.get();
    const auto own = predictor != nullptr ? (predictor->*list)() : std::span<const meshc_tensor>();
    required(tensors, "tensors") = own.data();
    required(count, "count") = static_cast<int32_t>(own.size());
  });
}

const DecodingSettings& default_settings(const meshc_model& model) {
  if (model.predictor) fail("this library only predicts; build another with --for generate");
  return model.settings;
}

DecodingSettings with_choices(DecodingSettings settings, const meshc_decoding& chosen) {
  const auto stop_ids = required_list(chosen.stop_ids, chosen.stop_id_count, "stop_ids");
  settings.stop_ids.assign(stop_ids.begin(), stop_ids.end());
  settings.max_new_tokens = chosen.max_new_tokens;
  settings.samples = chosen.do_sample != 0 && chosen.temperature > 0;
  settings.temperature = chosen.temperature;
  settings.top_k = chosen.top_k;
  settings.top_p = chosen.top_p;
  settings.repetition_penalty = chosen.repetition_penalty;
  settings.length_penalty = chosen.length_penalty;
  settings.seed = chosen.seed;
  return settings;
}

void check_prompts(const Decoding& decoding, const DecodingSettings& settings,
                   std::span<const meshc_prompt> prompts) {
  for (size_t row = 0; row < prompts.size(); ++row) {
    const auto ids = required_list(prompts[row].ids, prompts[row].length, "ids");
    room_after(decoding, settings, std::ssize(ids), fmt::format("row {}", row));
    for (const int32_t id : ids) {
      if (id < 0 || id >= decoding.prompt_vocab)
        fail("row {} has the id {}, but ids go from 0 to {}", row, id, decoding.prompt_vocab - 1);
    }
  }
}

}  // namespace

const char* meshc_library_error() { return last_error.c_str(); }

int meshc_library_open(const char* weights, const char* adapter, int32_t threads,
                       meshc_model** model) {
  return reporting_errors([&] {
    required(model, "model") = nullptr;
    auto own = std::make_unique<meshc_model>();
    const Program& program = own->program;
    if (threads < 0) fail("'threads' is {}, but must be 0 or more", threads);
    if (device_count(program.mesh) > kMostLocalDevices) {
      fail("the mesh has {} devices, over the limit of {} in one process",
           device_count(program.mesh), kMostLocalDevices);
    }
    if (required(weights, "weights") == 0) fail("'weights' is empty, but must name a folder");
    const GivenWeights given(program, weights, /*may_lack_tensors=*/false,
                             adapter != nullptr ? adapter : "");
    if (const Function* predict = find_function(program, kPredictFunction)) {
      own->predictor = std::make_unique<Predictor>(*predict);
    } else {
      const std::string tokenizer = std::string(weights) + "/tokenizer.json";
      own->settings = read_decoding_settings(program, weights,
                                             std::filesystem::exists(tokenizer) ? tokenizer : "");
    }
    own->target->prepare(program, {.threads = threads > 0 ? threads : usable_cores()});
    own->engine = std::make_unique<Engine>(program, *own->target, alone(), FirstThread::own);
    own->engine->load_weights(&given, /*seed=*/0);
    *model = own.release();
  });
}

void meshc_library_close(meshc_model* model) {
  using State = meshc_model::State;
  if (model == nullptr || model->process != ::getpid()) return;
  if (model->state.exchange(State::closed) == State::idle) delete model;
}

int meshc_library_inputs(meshc_model* model, const meshc_tensor** tensors, int32_t* count) {
  return list_tensors(model, &Predictor::inputs, tensors, count);
}

int meshc_library_outputs(meshc_model* model, const meshc_tensor** tensors, int32_t* count) {
  return list_tensors(model, &Predictor::outputs, tensors, count);
}

int meshc_library_predict(meshc_model* model, const meshc_tensor* inputs, int32_t input_count,
                          const meshc_tensor* outputs, int32_t output_count) {
  return with_model(model, [&](meshc_model& own) {
    if (!own.predictor) fail("this library only generates; build another with --for predict");
    own.predictor->predict(*own.engine, required_list(inputs, input_count, "inputs"),
                           required_list(outputs, output_count, "outputs"));
  });
}

int meshc_library_default_decoding(meshc_model* model, meshc_decoding* decoding) {
  return reporting_errors([&] {
    const DecodingSettings& settings = default_settings(required(model, "model"));
    required(decoding, "decoding") = {.do_sample = settings.samples ? 1 : 0,
                                      .top_k = settings.top_k,
                                      .temperature = settings.temperature,
                                      .top_p = settings.top_p,
                                      .repetition_penalty = settings.repetition_penalty,
                                      .length_penalty = settings.length_penalty,
                                      .stop_ids = settings.stop_ids.data(),
                                      .stop_id_count = std::ssize(settings.stop_ids)};
  });
}

int meshc_library_generate(meshc_model* model, const meshc_prompt* prompts, int64_t count,
                           const meshc_decoding* decoding, meshc_token_callback callback,
                           void* context) {
  return with_model(model, [&](meshc_model& own) {
    DecodingSettings settings = default_settings(own);
    if (decoding != nullptr) settings = with_choices(settings, *decoding);
    required(callback, "callback");
    check_settings(own.program, settings);
    check_prompts(own.program.decoding, settings, required_list(prompts, count, "prompts"));
    int64_t row = 0;
    const auto next_prompt = [&]() -> std::optional<Prompt> {
      if (row == count) return std::nullopt;
      const auto [ids, length] = prompts[row];
      return Prompt{row++, {ids, ids + length}};
    };
    decode(*own.engine, settings, next_prompt, [&](const NewToken& token) {
      const meshc_token given{token.row, token.id, token.logprob, token.is_last ? 1 : 0};
      return callback(&given, context) == 0;
    });
  });
}
