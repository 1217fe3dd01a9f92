#include "tools/cli/manifest.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"
#include "passes/generate/text.h"
#include "tools/base/toml_file.h"
#include "tools/check/check.h"
#include "tools/estimate/hardware.h"
#include "tools/load/exported_model.h"
#include "tools/plan/plan.h"

namespace meshc {
namespace {

const std::vector<std::string>& entryKeys() {
  static const std::vector<std::string> keys{"name",
                                             "model",
                                             "for",
                                             "beams",
                                             "config",
                                             "set",
                                             "mesh",
                                             "layout",
                                             "devices",
                                             "model-parallelism",
                                             "pad",
                                             "feature",
                                             "schema",
                                             "eval-batch",
                                             "microbatches",
                                             "interleave",
                                             "zero",
                                             "recompute",
                                             "optimizer",
                                             "freeze",
                                             "lr-scale",
                                             "decay-scale",
                                             "lora",
                                             "lora-alpha",
                                             "lora-targets",
                                             "lora-dropout",
                                             "pack",
                                             "precision",
                                             "reduce-precision",
                                             "target",
                                             "arch",
                                             "strict",
                                             "hardware",
                                             "memory-limit",
                                             "communication-limit"};
  return keys;
}

struct Entry {
  std::string name;
  Options options;
  int64_t line;
};

class ManifestReader : TomlFile {
 public:
  explicit ManifestReader(const Options& command)
      : TomlFile{command.model, "manifest"}, command(command) {}

  std::vector<Entry> read() {
    const toml::table manifest = parse();
    for (const auto& [key, value] : manifest) {
      if (key != "check")
        fail(key.source(), say("unknown key '{0}'", key.str()),
             {"a manifest holds only [[check]] entries"});
      if (!value.is_array_of_tables()) fail(key.source(), "each entry must start with [[check]]");
    }
    std::vector<Entry> entries;
    const toml::array* checks = manifest["check"].as_array();
    if (checks == nullptr)
      fail(manifest.source(), "the manifest has no entry, so it would check nothing",
           {"add one that starts with [[check]]"});
    llvm::StringSet<> names;
    for (const toml::node& node : *checks) {
      const Entry& entry = entries.emplace_back(readEntry(*node.as_table()));
      if (!names.insert(entry.name).second)
        fail(node.source(), say("two entries are named '{0}'; rename one", entry.name));
    }
    return entries;
  }

 private:
  std::string scalarText(const toml::node& value, std::string_view key) {
    if (const auto* text = value.as_string()) return text->get();
    if (const auto* integer = value.as_integer()) return std::to_string(integer->get());
    if (const auto* number = value.as_floating_point()) return doubleLiteral(number->get());
    fail(value.source(), say("'{0}' must be a string or a number", key));
  }

  std::string resolve(const std::string& relative) {
    return std::filesystem::path(path).parent_path() / relative;
  }

  Arguments argumentsOf(const std::string& key, const toml::node& value) {
    Arguments arguments;
    auto add = [&](const std::string& text) { arguments.push_back("--" + key + "=" + text); };
    if (key == "strict" || key == "pack") {
      if (!value.is_boolean()) fail(value.source(), say("'{0}' must be true or false", key));
      if (value.value_or(false)) arguments.push_back("--" + key);
    } else if (key == "set" && value.is_table()) {
      for (const auto& [name, setting] : *value.as_table()) {
        const auto* flag = setting.as_boolean();
        add(say("{0}={1}", name.str(), flag ? say("{0}", flag->get()) : scalarText(setting, name)));
      }
    } else if (llvm::is_contained(
                   {"set", "pad", "feature", "freeze", "lr-scale", "decay-scale", "lora-targets"},
                   llvm::StringRef(key)) &&
               value.is_array()) {
      for (const toml::node& item : *value.as_array()) add(scalarText(item, key));
    } else {
      const std::string text = scalarText(value, key);
      add(key == "config" || key == "schema" || (key == "hardware" && !isBuiltInHardware(text))
              ? resolve(text)
              : text);
    }
    return arguments;
  }

  Options parseAt(const toml::source_region& where, const Arguments& arguments) {
    try {
      return parseOptions(arguments);
    } catch (const std::invalid_argument& error) {
      fail(where, error.what());
    }
  }

  Entry readEntry(const toml::table& table) {
    Arguments flags;
    for (const auto& [key, value] : table) {
      const std::string name(key);
      if (!llvm::is_contained(entryKeys(), name)) {
        fail(key.source(), say("unknown key '{0}'", name), {suggest(name, entryKeys(), "keys")});
      }
      if (name == "name" || name == "model") continue;
      const Arguments own = argumentsOf(name, value);
      Arguments alone{"check", "model", "--devices=1", "--lora=1"};
      llvm::append_range(alone, own);
      parseAt(value.source(), alone);
      llvm::append_range(flags, own);
    }
    if (!table.contains("model")) fail(table.source(), "this entry has no 'model'");
    if (table.contains("mesh") &&
        (table.contains("devices") || table.contains("model-parallelism"))) {
      fail(table.source(),
           "this entry has both 'mesh' and 'devices' or 'model-parallelism'; keep one");
    }
    std::string model = scalarText(*table.get("model"), "model");
    const int64_t line = table.source().begin.line;
    const std::string name = table.contains("name") ? scalarText(*table.get("name"), "name")
                                                    : say("{0} at line {1}", model, line);
    if (!ModelSource::isLinkedIn(model)) model = resolve(model);

    Arguments arguments{"check", model.starts_with('-') ? "./" + model : model};
    llvm::append_range(arguments, flags);
    Arguments shared(command.arguments.begin() + 1, command.arguments.end());
    shared.erase(llvm::find(shared, path));
    llvm::append_range(arguments, shared);
    Entry entry{name, parseAt(table.source(), arguments), line};
    entry.options.source = path;
    return entry;
  }

  const Options& command;
};

/// What would be wrong usage on the command line fails this entry alone.
Report checkEntry(ModelSources& sources, const std::string& name, const Options& options) {
  return reportOf(name, [&](Report& report) {
    try {
      checkModel(sources, withPlannedLayout(sources, options), report);
    } catch (const std::invalid_argument& error) {
      report.diagnostics.push_back({"manifest", error.what()});
    }
  });
}

}  // namespace

bool isManifest(const std::string& path) {
  return llvm::StringRef(path).ends_with_insensitive(".toml");
}

std::vector<Report> checkManifest(const Options& options) {
  std::vector<Entry> entries;
  try {
    entries = ManifestReader(options).read();
  } catch (const Failure& failure) {
    return {{options.model, {failure.diagnostic}}};
  }
  ModelSources sources;
  std::vector<Report> reports;
  for (const auto& [name, own, line] : entries) {
    Report& report = reports.emplace_back(checkEntry(sources, name, own));
    for (Diagnostic& diagnostic : report.diagnostics) {
      // An annotation must land in the user's repository, where a built-in's source is not, and
      // an exported program's may not be.
      const bool isElsewhere = ModelSource::isLinkedIn(own.model) || isExportedProgram(own.model);
      const bool isUsers =
          !diagnostic.file.empty() && (diagnostic.file == own.config || !isElsewhere);
      if (isUsers) {
        diagnostic.notes.push_back(
            say("in the entry '{0}', at {1}:{2}", name, options.model, line));
        continue;
      }
      if (diagnostic.line != 0)
        diagnostic.notes.push_back(
            say("in the model, at {0}:{1}", diagnostic.file, diagnostic.line));
      diagnostic.notes.push_back(say("in the entry '{0}'", name));
      diagnostic = at(options.model, line, 1, diagnostic);
    }
  }
  return reports;
}

}  // namespace meshc
