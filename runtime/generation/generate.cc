#include "runtime/generation/generate.h"

#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <nlohmann/json.hpp>
#include <utility>

#include "runtime/base/checksums.h"
#include "runtime/base/files/disk_progress.h"
#include "runtime/base/messages.h"
#include "runtime/client/input_files.h"
#include "runtime/client/main.h"
#include "runtime/client/output_files.h"
#include "runtime/data/formats/byte_tokens.h"
#include "runtime/data/text/converter.h"
#include "runtime/generation/continuations.h"
#include "runtime/generation/options.h"
#include "runtime/generation/prompts.h"

namespace meshc::runtime {
namespace {

Facts decoding_facts(const DecodingSettings& settings) {
  return {{"--max-new-tokens", fmt::format("{} ({} and {} by default)", settings.max_new_tokens,
                                           settings.usual_new_tokens, settings.usual_length)},
          {"--stop-id", fmt::to_string(fmt::join(settings.stop_ids, ", "))},
          {"--temperature", fmt::to_string(settings.samples ? settings.temperature : 0)},
          {"--top-k", fmt::to_string(settings.top_k)},
          {"--top-p", fmt::to_string(settings.top_p)},
          {"--repetition-penalty", fmt::to_string(settings.repetition_penalty)},
          {"--length-penalty", fmt::to_string(settings.length_penalty)},
          {"early_stopping", fmt::to_string(static_cast<int>(settings.early_stopping))}};
}

/// Every check comes before a device is opened. Only process 0 has text, and writes.
class Generation {
 public:
  Generation(const Program& program, Target& target, const GenerationOptions& options, World& world)
      : program_(program),
        target_(target),
        options_(options),
        world_(world),
        weights_(open_given_weights(program, options, world)),
        settings_(decoding_settings(program, options)) {
    Facts facts = common_facts(program, options);
    facts.merge(decoding_facts(settings_));
    facts["--prompt"] = given(options.prompt.has_value());
    confirm_agreement(world, facts);
  }

  void stream(const std::string& text) {
    const std::string ids =
        from_first(world_, "tokenizing the prompt", [&] { return encode(text); });
    std::optional prompt = Prompt{0, nlohmann::json::parse(ids)};
    room_after(program_.decoding, settings_, std::ssize(prompt->ids), "--prompt");
    std::optional<TextStream> pieces;
    if (codec_) pieces.emplace(*codec_);
    run([&] { return std::exchange(prompt, std::nullopt); },
        [&](const NewToken& token) {
          if (!pieces) return;
          std::string piece = pieces->add(token.id, token.is_last);
          // A launcher gives its ranks a terminal even if their output goes to a file.
          if (token.is_last && world_.processes() == 1 && ::isatty(STDOUT_FILENO) != 0)
            piece += '\n';
          std::fwrite(piece.data(), 1, piece.size(), stdout);
          if (std::fflush(stdout) != 0) fail_on_file("write", "standard output");
        });
  }

  void predict() {
    PromptRows rows(program_.decoding, settings_, options_.data, world_);
    confirm_agreement(world_, {{"--data", "rows with checksum " + to_hex(rows.digest())}});
    std::optional<ContinuationFile> file;
    from_first(world_, "checking the outputs", [&] {
      std::vector<std::string> inputs = input_files(options_, {});
      for (const auto& more : {rows.files(), files_of_tokenizer(options_.data)})
        inputs.insert(inputs.end(), more.begin(), more.end());
      check_output_files({{"--predict", options_.predict, AtomicFile::prove_writable}}, inputs, "");
      open_tokenizer();
      file.emplace(options_.predict, codec_.get());
      return "";
    });
    run([&] { return rows.next(); },
        [&](const NewToken& token) {
          if (file) file->add(token);
        });
    // The others wait, because a launcher may end the job as soon as one process exits.
    from_first(world_, "publishing the outputs", [&] {
      if (file) file->publish();
      return "";
    });
  }

 private:
  /// As JSON.
  std::string encode(const std::string& text) {
    const Decoding& decoding = program_.decoding;
    const DataOptions& data = options_.data;
    if (tokenizer_for_text(data).empty() &&
        (data.prompts == DataOptions::Prompts::chats ||
         (decoding.prompt_vocab > kByteValues && !data.bytes))) {
      fail("--prompt needs a tokenizer, and {} has no tokenizer.json; give --tokenizer DIR",
           options_.init);
    }
    codec_ = std::make_unique<TextCodec>(data, world_);
    const std::vector<int32_t> ids = codec_->encode(text);
    for (const int32_t id : ids) {
      if (id < decoding.prompt_vocab) continue;
      fail("--prompt has the token {}, but the model has only {}; give the model's own --tokenizer",
           id, decoding.prompt_vocab);
    }
    return nlohmann::json(ids).dump();
  }

  void open_tokenizer() {
    if (tokenizer_for_text(options_.data).empty()) return;
    try {
      codec_ = std::make_unique<TextCodec>(options_.data, world_);
    } catch (const Error& error) {
      if (!options_.data.tokenizer.empty()) throw;
      // Ids need no Python.
      note("the lines will have no text: {}", error.what());
    }
  }

  void run(const std::function<std::optional<Prompt>()>& next_prompt,
           const std::function<void(const NewToken&)>& take) {
    Engine engine(program_, target_, world_);
    engine.load_weights(weights_.get(), options_.seed);
    weights_.reset();
    const auto start = std::chrono::steady_clock::now();
    const auto seconds = [&] {
      return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    };
    int64_t tokens = 0;
    double first = 0;
    decode(engine, settings_, next_prompt, [&](const NewToken& token) {
      if (tokens++ == 0) first = seconds();
      take(token);
      return true;
    });
    // On a terminal or in a log, it would run into the text.
    if (!options_.prompt)
      note("generated {} tokens in {:.4f} s, the first after {:.4f} s", tokens, seconds(), first);
  }

  const Program& program_;
  Target& target_;
  const GenerationOptions& options_;
  World& world_;
  std::unique_ptr<GivenWeights> weights_;
  DecodingSettings settings_;
  std::unique_ptr<TextCodec> codec_;
};

}  // namespace

int generate(const Program& program, Target& target, int argc, char** argv) {
  std::optional<GenerationOptions> options;
  const auto run = [&](World& world) {
    const DiskProgress disk_progress(world);
    Generation generation(program, target, *options, world);
    options->prompt ? generation.stream(*options->prompt) : generation.predict();
    return 0;
  };
  return run_main(program, target, [&]() -> std::optional<Command> {
    options = parse_generation_options(program, argc, argv);
    if (!options) return std::nullopt;
    return Command{.options = *options, .run = run};
  });
}

}  // namespace meshc::runtime
