#include "tools/options/options.h"

#include <CLI/CLI.hpp>
#include <charconv>

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"

namespace meshc {
namespace {

/// CLI11's own conversion of units keeps only six digits of a size such as 1.5GiB.
int64_t parseBytes(const std::string& option, const std::string& text) {
  static const std::map<std::string, double> kUnits{
      {"", 1},      {"b", 1},        {"kb", 1e3},     {"mb", 1e6},     {"gb", 1e9},
      {"tb", 1e12}, {"kib", 0x1p10}, {"mib", 0x1p20}, {"gib", 0x1p30}, {"tib", 0x1p40}};
  const llvm::StringRef size = llvm::StringRef(text).trim();
  double count = -1;
  const char* end = std::from_chars(size.begin(), size.end(), count).ptr;
  const auto unit = kUnits.find(size.drop_front(end - size.begin()).trim().lower());
  if (unit == kUnits.end() || !(count >= 0 && count * unit->second <= 0x1p62)) {
    throw CLI::ValidationError(option, "'" + text + "' is not a size such as 80GiB, 1.5GB or 4096");
  }
  return static_cast<int64_t>(count * unit->second);
}

/// CLI11's own conversion reads 010 as octal, and saturates.
std::function<std::string(std::string)> countUpTo(int64_t most) {
  return [most](const std::string& text) {
    int64_t count = 0;
    if (llvm::StringRef(text).trim().getAsInteger(10, count) || count < 1 || count > most) {
      throw CLI::ValidationError("'" + text + "' is not a whole number from 1 to " +
                                 std::to_string(most));
    }
    return std::to_string(count);
  };
}

CLI::IsMember oneOf(std::vector<std::string> names) {
  return CLI::IsMember(std::move(names), CLI::ignore_case);
}

void addByteLimit(CLI::App& app, const std::string& name, std::optional<int64_t>& limit,
                  const std::string& help) {
  auto store = [&limit, name](const std::string& text) { limit = parseBytes(name, text); };
  app.add_option_function<std::string>(name, store, help)->type_name("SIZE");
}

void addList(CLI::App& app, const std::string& name, std::vector<std::string>& list,
             const std::string& help) {
  app.add_option(name, list, help)
      ->delimiter(',')
      ->allow_extra_args(false)
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
}

/// CLI11 reads an empty string into an optional as no value, but here it means one device or no
/// rule.
void addText(CLI::App& app, const std::string& name, std::optional<std::string>& text,
             const std::string& help) {
  app.add_option_function<std::string>(
      name, [&text](const std::string& given) { text = given; }, help);
}

void addPlacementOptions(CLI::App& app, Options& options) {
  addText(app, "--mesh", options.mesh,
          "The device mesh, as in batch:4,model:2; \"\" is one device");
  addText(app, "--layout", options.layout,
          "Sharding rules, as in batch:batch,heads:model; auto takes the best plan");
  app.add_option("--devices", options.devices, "Use N devices, as the mesh batch:N/M,model:M")
      ->transform(countUpTo(INT64_MAX));
  app.add_option("--model-parallelism", options.modelParallelism,
                 "The size M of that mesh's model dimension; default: 1")
      ->transform(countUpTo(INT64_MAX));
}

void addStrategyOptions(CLI::App& app, Options& options) {
  app.add_option("--microbatches", options.microbatches,
                 "Accumulate gradients over this many parts of the batch; default: 1")
      ->transform(countUpTo(INT32_MAX));
  app.add_option("--interleave", options.interleave,
                 "Chunks of layers on each pipeline stage; default: 1")
      ->transform(countUpTo(INT32_MAX));
  app.add_option("--zero", options.zero,
                 "Shard optimizer state (1), also gradients (2), also parameters (3); default: 0")
      ->check(CLI::Range(0, 3));
  app.add_option("--recompute", options.recompute, "Activation checkpointing; default: none")
      ->transform(oneOf({"none", "selective", "full"}));
}

/// CLI11's ranges let NaN pass.
CLI::Validator numberWhere(bool (*holds)(double), const std::string& wanted) {
  return {[=](const std::string& text) {
            double number = 0;
            return !llvm::StringRef(text).getAsDouble(number) && holds(number)
                       ? ""
                       : "'" + text + "' is not " + wanted;
          },
          ""};
}

void addFineTuningOptions(CLI::App& app, Options& options) {
  const auto addPatterns = [&](const char* name, std::vector<std::string>& patterns,
                               const char* help) {
    app.add_option(name, patterns, help)
        ->allow_extra_args(false)
        ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
  };
  addPatterns("--freeze", options.freeze,
              "Do not train the parameters whose names match this shell pattern");
  addPatterns("--lr-scale", options.lrScale,
              "PATTERN=FACTOR: multiply the learning rate of the matching parameters");
  addPatterns("--decay-scale", options.decayScale,
              "PATTERN=FACTOR: multiply the weight decay of the matching parameters");
  app.add_option("--lora", options.lora, "Freeze the model, and train adapters of this rank")
      ->transform(countUpTo(1 << 16));
  app.add_option("--lora-alpha", options.loraAlpha,
                 "The adapters are scaled by this over the rank; default: 8")
      ->check(numberWhere([](double x) { return x > 0 && x < 1e30; }, "a number above 0"));
  addList(app, "--lora-targets", options.loraTargets,
          "The modules to adapt, as in q_proj,v_proj, or all-linear; default: the model's choice");
  app.add_option("--lora-dropout", options.loraDropout,
                 "Dropout on the adapters' inputs; default: 0")
      ->check(numberWhere([](double x) { return x >= 0 && x < 1; }, "a number from 0 to below 1"));
  app.add_flag("--pack", options.pack,
               "Let several documents share a row, in which none sees another");
}

void addMachineOptions(CLI::App& app, Options& options) {
  app.add_option("--target", options.target, "The kind of device; default: cpu")
      ->transform(oneOf({"cpu", "cuda"}));
  app.add_option("--arch", options.arch,
                 "A GPU such as sm_80 or a CPU such as x86-64-v3; default: sm_90, or this CPU");
  addText(app, "--hardware", options.hardware, "Estimate times for a100, h100, cpu or a TOML file");
}

void addModelOptions(
    CLI::App& app, Options& options,
    const char* models = "A C++ file, a built-in model, a Hugging Face folder or a .pt2 file") {
  app.add_option("model", options.model, models)->required();
  app.add_option("--for", options.purpose, "What the executable does; default: train")
      ->transform(oneOf({"train", "predict", "generate"}));
  app.add_option("--beams", options.beams, "Generate by a search with this many beams; default: 1")
      ->transform(countUpTo(256));
  addPlacementOptions(app, options);
  addStrategyOptions(app, options);
  app.add_flag("--strict", options.strict, "Fail on warnings");
  app.add_option("--config", options.config, "A Hugging Face config.json, or its folder")
      ->transform([](const std::string& path) {
        return llvm::sys::fs::is_directory(path) ? path + "/config.json" : path;
      });
  addList(app, "--set", options.set,
          "Override the model's sizes and settings, as in batch=8,layers=2");
  addList(app, "--pad", options.pad, "Pad these dimensions until the mesh divides them");
  addList(app, "--feature", options.features,
          "Add an input to a model that takes features, as NAME:SIZE or NAME:float; NAME:none "
          "drops one");
  app.add_option("--schema", options.schema,
                 "A Merlin schema, as JSON or pbtxt, which gives the items and the features");
  app.add_option("--eval-batch", options.evalBatch,
                 "Rows to evaluate, predict or decode at a time; default: one microbatch")
      ->transform(countUpTo(INT32_MAX));
  app.add_option("--optimizer", options.optimizer,
                 "adamw, sgd, momentum, lamb, adafactor, muon, lazy_adamw, rowwise_adagrad, or one "
                 "that the model's file defines; default: adamw")
      ->transform([](const std::string& name) { return llvm::StringRef(name).lower(); });
  addFineTuningOptions(app, options);
  const CLI::IsMember precisions = oneOf({"f32", "bf16", "f16"});
  app.add_option("--precision", options.precision,
                 "Precision of matrix products and attention; default: f32")
      ->transform(precisions);
  app.add_option("--reduce-precision", options.reducePrecision,
                 "Precision of gradients sent between devices; default: f32")
      ->transform(precisions);
  addMachineOptions(app, options);
  addByteLimit(app, "--memory-limit", options.memoryLimit,
               "Fail if a device needs more memory than this, as in 80GiB");
  addByteLimit(app, "--communication-limit", options.communicationLimit,
               "Fail if a device's collectives take more bytes than this in a step");
  app.add_option("--format", options.format, "The format of the report; default: text")
      ->transform(oneOf({"text", "json", "sarif", "junit", "github"}));
}

void addCommands(CLI::App& app, Options& options) {
  auto add = [&](Options::Command command, const char* name, const char* help) {
    return app.add_subcommand(name, help)->callback([&options, command] {
      options.command = command;
    });
  };

  CLI::App* check = add(Options::Command::Check, "check",
                        "Validate a layout, and report memory and communication");
  addModelOptions(
      *check, options,
      "A C++ file, a built-in model, a Hugging Face folder, a .pt2 file, or a .toml manifest");

  CLI::App* build = add(Options::Command::Build, "build", "Compile a model to an executable");
  addModelOptions(*build, options);
  CLI::Option* output =
      build->add_option("-o,--output", options.output,
                        "The file to write; without it, a phase's IR goes to standard output");
  build->add_option(
      "--emit", options.emit,
      "exe, library, bundle (CUDA sources), or a compiler phase's name; default: exe");
  build
      ->add_option("--depfile", options.depfile,
                   "Write the build's dependencies as a rule for Make or Ninja")
      ->needs(output);

  CLI::App* verify = add(Options::Command::Verify, "verify",
                         "Train briefly with a layout and on one device, and compare");
  addModelOptions(*verify, options);
  verify->add_option("--steps", options.steps, "How many losses, or new tokens, to compare")
      ->capture_default_str()
      ->transform(countUpTo(INT64_MAX));
  verify->add_option("--data", options.data, "Files or folders to train on; default: synthetic")
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
  verify->add_option("--init", options.init, "A folder of initial weights");

  CLI::App* plan =
      add(Options::Command::Plan, "plan", "Search for the fastest layouts that fit in memory");
  addModelOptions(*plan, options);
  plan->add_option("--top", options.top, "How many plans to list")
      ->capture_default_str()
      ->transform(countUpTo(1000));

  CLI::App* report = add(Options::Command::Report, "report",
                         "Draw a layout, its memory and its timeline as an HTML page");
  addModelOptions(*report, options);
  report->add_option("-o,--output", options.output, "The HTML file to write")->required();

  CLI::App* import =
      add(Options::Command::Import, "import", "Translate a PyTorch model into meshc's language");
  import->add_option("model", options.model, "A .pt2 file from torch.export.save")->required();
  import->add_option("-o,--output", options.output, "The folder for model.cc and model.safetensors")
      ->required();
  import->add_option("--format", options.format, "The format of the report; default: text")
      ->transform(oneOf({"text", "json", "sarif", "junit", "github"}));

  CLI::App* calibrate = add(Options::Command::Calibrate, "calibrate",
                            "Measure this machine and write a file for --hardware");
  addMachineOptions(*calibrate, options);
  calibrate->add_option("-o,--output", options.output,
                        "The TOML file to write; default: standard output");

  CLI::App* layout =
      add(Options::Command::Layout, "layout", "Show which slice of a tensor each device holds");
  addPlacementOptions(*layout, options);
  layout->add_option("--shape", options.shape, "The tensor's shape, as in batch:64,hidden:128")
      ->required();
  layout->add_option("--format", options.format, "The format of the report; default: text")
      ->transform(oneOf({"text", "json"}));
}

/// Each command's help ends in its examples, and the program's in the first of each.
void addExamples(CLI::App& app) {
  const std::vector<std::pair<std::string, Arguments>> examples{
      {"check",
       {"gpt2 --devices 8 --model-parallelism 2 --pad vocab",
        "bert --set batch=256 --devices 32 --target cuda --memory-limit 40GiB --format json"}},
      {"build",
       {"gpt2 --set layers=2,vocab=256 --mesh batch:2,model:2 -o train",
        "t5 --devices 8 --target cuda --precision bf16 --emit bundle -o job"}},
      {"verify", {"next-item --set layers=1,vocab=1000 --mesh batch:2,model:2"}},
      {"plan", {"gpt2 --set batch=64 --devices 8 --hardware h100 --precision bf16"}},
      {"report", {"gpt2 --devices 8 --hardware a100 -o gpt2.html"}},
      {"import", {"model.pt2 -o imported"}},
      {"calibrate", {"-o machine.toml"}},
      {"layout", {"--mesh rows:2,cols:2 --layout hidden:cols --shape batch:64,hidden:128"}}};
  std::string overview = "Examples:";
  for (const auto& [command, uses] : examples) {
    const std::string start = "\n  meshc " + command + " ";
    app.get_subcommand(command)->footer("Examples:" + start + llvm::join(uses, start));
    overview += start + uses.front();
  }
  app.footer(overview);
}

void keepLaterMesh(const CLI::App& app, Options& options) {
  std::string last;
  for (const CLI::Option* option : app.parse_order()) {
    const std::string name = option->get_name();
    if (name == "--mesh" || name == "--devices" || name == "--model-parallelism") last = name;
  }
  if (last == "--mesh") {
    options.devices.reset();
  } else if (!last.empty()) {
    if (!options.devices) throw std::invalid_argument("--model-parallelism needs --devices");
    options.mesh.reset();
  }
}

}  // namespace

Options Options::with(const Arguments& more) const {
  Arguments all = arguments;
  all.insert(all.end(), more.begin(), more.end());
  Options options = parseOptions(all);
  options.source = source;
  return options;
}

std::string Options::originOf(const std::string& option) const {
  return source.empty() ? "--" + option : option + " in " + source;
}

Options parseOptions(const Arguments& arguments) {
  Options options{.arguments = arguments};
  CLI::App app("meshc compiles a model with named dimensions for a mesh of devices.", "meshc");
  app.option_defaults()->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
  app.require_subcommand(1);
  app.set_version_flag("--version", "meshc " MESHC_VERSION "\n");
  addCommands(app, options);

  Arguments reversed;
  for (const std::string& argument : arguments) {
    // CLI11 would give `--mesh=` the next argument as its value.
    const bool isEmpty = argument.starts_with("--") && argument.find('=') == argument.size() - 1;
    reversed.push_back(isEmpty ? argument.substr(0, argument.size() - 1) : argument);
    if (isEmpty) reversed.emplace_back();
  }
  std::ranges::reverse(reversed);
  try {
    app.parse(reversed);
  } catch (const CLI::CallForHelp&) {
    addExamples(app);
    throw HelpRequest(app.help());
  } catch (const CLI::CallForVersion& version) {
    throw HelpRequest(version.what());
  } catch (const CLI::ParseError& error) {
    if (!app.get_subcommands().empty()) throw std::invalid_argument(error.what());
    const std::string given =
        arguments.empty() ? "a command is missing" : "there is no command '" + arguments[0] + "'";
    throw std::invalid_argument(
        given +
        "; the commands are check, build, verify, plan, report, import, calibrate and layout");
  }
  for (const CLI::Option* option : app.get_subcommands().front()->parse_order()) {
    options.given.insert(option->get_name());
  }
  for (const std::string option : {"--lora-alpha", "--lora-targets", "--lora-dropout"}) {
    if (options.lora == 0 && options.given.contains(option))
      throw std::invalid_argument(option + " needs --lora");
  }
  if (options.emit == "library" && options.trains()) {
    if (options.given.contains("--for"))
      throw std::invalid_argument("a library does not train; give --for predict or generate");
    options.purpose = "predict";
  }
  if (options.beams > 1 && !options.generates())
    throw std::invalid_argument("--beams needs --for generate");
  keepLaterMesh(*app.get_subcommands().front(), options);
  return options;
}

}  // namespace meshc
