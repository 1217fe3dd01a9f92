#include "runtime/generation/options.h"

#include <array>

#include "runtime/client/input_files.h"
#include "runtime/data/formats/formats.h"
#include "runtime/generation/prompts.h"
#include "runtime/generation/text.h"

namespace meshc::runtime {
namespace {

constexpr const char* kOnlyGenerates =
    "this executable only generates, and --beams, sizes and the layout are options of meshc build; "
    "see "
    "--help";
constexpr std::array kDecodingFlags{"--temperature", "--top-k", "--top-p", "--repetition-penalty",
                                    "--length-penalty"};

void add_prompt_flags(Flags& flags, const std::vector<Input>& inputs, GenerationOptions& options,
                      bool& chats) {
  DataOptions& data = options.data;
  const Flag prompt =
      flags.value("--prompt", "TEXT", "Stream what follows this text to standard output",
                  [&](const std::string& text) { options.prompt = text; });
  const Flag chat =
      flags.toggle("--chat", chats, true, "Take a prompt as a user's turn in the chat template");
  Flag paths = flags.paths("--data", data.paths,
                           "Files or folders with rows of input_ids, prompt or messages");
  Flag predict = flags.path("--predict", "FILE", options.predict,
                            "Write what follows each row of --data as JSON Lines");
  paths.excludes(prompt).needs(predict);
  predict.needs(paths);
  add_column_flag(flags, inputs, data);
  flags.number("--eval-rows", data.eval_rows, kOneOrMore, "Take only the first N rows")
      .default_text("")
      .needs(paths);
  const Flag tokenizer = flags.path("--tokenizer", "DIR", data.tokenizer,
                                    "A Hugging Face tokenizer; default: that of --init");
  flags.toggle("--bytes", data.bytes, true, "Take --prompt as bytes, whatever the vocabulary")
      .excludes(tokenizer)
      .excludes(chat)
      .needs(prompt);
}

void add_decoding_flags(Flags& flags, GenerationOptions& options) {
  constexpr double kMost = 1e30;
  DecodingSettings& own = options.decoding;
  const auto number = [&]<class Number>(const char* flag, Number& out, Bounds<Number> bounds,
                                        const char* help) {
    flags.number(flag, out, bounds, help).default_text("");
  };
  number("--max-new-tokens", own.max_new_tokens, kOneOrMore,
         "Stop after this many tokens; default: the config's limit, or the model's length");
  flags.value("--stop-id", "ID",
              "Stop after this token, and not the configs' end tokens; may repeat",
              [&](const std::string& text) {
                const std::optional<int32_t> id = parse_number<int32_t>(text);
                if (!id || *id < 0) refuse("--stop-id", "a token's id", text);
                own.stop_ids.push_back(*id);
              });
  number("--temperature", own.temperature, Bounds<double>{0, kMost, "a number, 0 or more"},
         "Sample at this temperature; 0 takes the likeliest token");
  number("--top-k", own.top_k, kCount, "Sample among this many tokens, or with 0 all; default: 50");
  number("--top-p", own.top_p, Bounds<double>{0, 1, "a number from 0 to 1"},
         "Sample among the likeliest tokens that reach this probability; default: 1");
  number("--repetition-penalty", own.repetition_penalty,
         Bounds<double>{1 / kMost, kMost, "a number above 0"},
         "Above 1, make the tokens that have occurred less likely; default: 1");
  number("--length-penalty", own.length_penalty, Bounds<double>{-kMost, kMost, "a number"},
         "Divide a beam's score by its length to this power; default: 1");
  flags.number("--seed", options.seed, kSeed, "Seed for sampling");
}

}  // namespace

std::optional<GenerationOptions> parse_generation_options(const Program& program, int argc,
                                                          char** argv) {
  GenerationOptions options;
  bool chats = false;
  const std::vector<Input> inputs = prompt_inputs(program.decoding);
  Flags flags("Generates with " + program.model + ", as compiled by meshc.");
  add_prompt_flags(flags.under("Prompts"), inputs, options, chats);
  add_weight_flags(flags.under("Weights"), options);
  add_decoding_flags(flags.under("Decoding"), options);
  add_device_flags(flags.under("Devices"), options.run);
  add_launch_flags(flags.under("Cluster"), options.launch);
  if (!flags.parse(argc, argv, kOnlyGenerates)) return std::nullopt;

  tell_data_of_weights(options);
  options.data.prompts = chats ? DataOptions::Prompts::chats : DataOptions::Prompts::plain;
  for (const char* flag : kDecodingFlags) {
    if (flags.was_given(flag)) options.given.insert(flag);
  }
  if (options.launch.doctor) return options;
  if (!options.prompt && options.data.paths.empty())
    throw UsageError("give --prompt TEXT, or --data PATH and --predict FILE; see --help");
  if (options.init.empty()) throw UsageError("--init is required: name a folder of weights");
  if (extension_of(options.predict) == ".safetensors")
    throw UsageError("sequences differ in length, so --predict writes only JSON Lines");
  check_data_paths("--data", options.data.paths);
  return options;
}

DecodingSettings decoding_settings(const Program& program, const GenerationOptions& options) {
  DecodingSettings settings =
      read_decoding_settings(program, options.init, tokenizer_for_text(options.data));
  const DecodingSettings& flags = options.decoding;
  const auto take = [&](const char* flag, auto DecodingSettings::* member) {
    if (options.given.contains(flag)) settings.*member = flags.*member;
    return options.given.contains(flag);
  };
  if (take("--top-k", &DecodingSettings::top_k)) settings.samples = true;
  if (take("--top-p", &DecodingSettings::top_p)) settings.samples = true;
  if (take("--temperature", &DecodingSettings::temperature)) settings.samples = true;
  if (settings.temperature == 0) settings.samples = false;
  take("--repetition-penalty", &DecodingSettings::repetition_penalty);
  take("--length-penalty", &DecodingSettings::length_penalty);
  settings.max_new_tokens = flags.max_new_tokens;
  settings.seed = options.seed;
  if (!flags.stop_ids.empty()) settings.stop_ids = flags.stop_ids;
  check_settings(program, settings);
  return settings;
}

}  // namespace meshc::runtime
