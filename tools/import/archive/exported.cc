#include "tools/import/archive/exported.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <set>

#include "runtime/base/error.h"
#include "runtime/base/files/json.h"
#include "runtime/base/safetensors/dtype.h"
#include "tools/import/archive/graph_json.h"

namespace meshc::importer {
namespace {

constexpr int kSchemaMajor = 8;
/// A layer of a transformer takes about 150 kB.
constexpr int64_t kMostJsonBytes = 128 << 20;
constexpr const char* kGraphEntry = "models/model.json";
constexpr const char* kWeightsEntry = "data/weights/model_weights_config.json";

nlohmann::json read_json(const Archive& archive, const std::string& name) {
  return runtime::parse_json_object(archive.read(name, kMostJsonBytes),
                                    name + " in " + archive.path());
}

void check_format(const Archive& archive) {
  if (!archive.has(kGraphEntry) || !archive.has(kWeightsEntry)) {
    throw runtime::Error(archive.path() +
                         " holds no exported program that meshc can read without unpickling; write "
                         "it with torch.export.save of PyTorch 2.9 or later");
  }
  if (archive.has("byteorder") && archive.read("byteorder", 16) != "little")
    throw runtime::Error(archive.path() + " is big-endian; export it on a little-endian machine");
}

/// The names of the leaves of a serialized pytree. One that lies in a nested container has none.
std::vector<std::string> output_names(const std::string& spec) {
  const nlohmann::json tree =
      runtime::parse_json_object("{\"t\":" + spec + "}", "out_spec")["t"].at(1);
  if (tree.at("type").is_null()) return {"output"};
  const auto keys = nlohmann::json::parse(tree.at("context").get<std::string>(), nullptr, false);
  const std::function<size_t(const nlohmann::json&)> leaves = [&](const nlohmann::json& node) {
    size_t count = node.at("type").is_null() ? 1 : 0;
    for (const nlohmann::json& child : node.at("children_spec")) count += leaves(child);
    return count;
  };
  std::vector<std::string> names;
  size_t i = 0;
  for (const nlohmann::json& child : tree.at("children_spec")) {
    if (!child.at("type").is_null()) {
      names.resize(names.size() + leaves(child));
    } else if (keys.is_array() && i < keys.size() && keys[i].is_string()) {
      names.push_back(keys[i]);
    } else {
      names.push_back(fmt::format("output_{}", i));
    }
    ++i;
  }
  return names;
}

class ProgramReader {
 public:
  explicit ProgramReader(const Archive& archive) : archive_(archive) {
    const nlohmann::json model = read_json(archive, kGraphEntry);
    if (const nlohmann::json& version = model.at("schema_version");
        version.at("major") != kSchemaMajor) {
      throw runtime::Error(fmt::format(
          "{} has version {} of PyTorch's export schema, and meshc reads version {}; export it "
          "with PyTorch 2.9 to 2.16",
          archive.path(), version.at("major").dump(), kSchemaMajor));
    }
    const nlohmann::json& module = model.at("graph_module");
    program.graph = parse_graph(module.at("graph"));
    for (const ExportedNode& node : program.graph.nodes) {
      for (const Argument& argument : node.arguments) {
        for (const Item& item : argument.items) read_.insert(item.name);
      }
    }
    add_payloads("data/weights/", read_json(archive, kWeightsEntry));
    if (const std::string name = "data/constants/model_constants_config.json"; archive.has(name))
      add_payloads("data/constants/", read_json(archive, name));
    const nlohmann::json& call = module.at("module_call_graph").at(0).at("signature");
    read_inputs(module.at("signature").at("input_specs"), call.value("forward_arg_names", Json()));
    read_outputs(module.at("signature").at("output_specs"), output_names(call.at("out_spec")));
  }

  ExportedProgram program;

 private:
  using Json = nlohmann::json;

  void add_payloads(const std::string& folder, const Json& config) {
    for (const auto& [name, payload] : config.at("config").items()) {
      payloads_[name] = payload;
      payloads_[name]["path_name"] = folder + payload.at("path_name").get<std::string>();
    }
  }

  void check_storage(const Stored& stored) {
    const TensorMeta& meta = stored.meta;
    if (!meta.has_values || meta.elements() == 0 || meta.dtype.empty()) return;
    const auto bytes = static_cast<double>(runtime::find_dtype(meta.dtype)->bytes);
    auto last = static_cast<double>(meta.offset);
    for (size_t i = 0; i < meta.sizes.size(); ++i)
      last += static_cast<double>(meta.sizes[i] - 1) * static_cast<double>(meta.strides[i]);
    if ((last + 1) * bytes > static_cast<double>(archive_.size(stored.entry)))
      archive_.fail_as_damaged("'" + stored.name + "' does not lie within " + stored.entry);
    // Views may repeat entries, but not without bounds.
    viewed_bytes_ += static_cast<double>(meta.elements()) * bytes;
    if (viewed_bytes_ > (4.0 * static_cast<double>(archive_.total_size())) + (64 << 20))
      archive_.fail_as_damaged("its tensors are far larger than their storage");
  }

  void add_stored(Stored::Kind kind, const std::string& name, const std::string& value) {
    if (!payloads_.contains(name)) archive_.fail_as_damaged("it lacks the tensor '" + name + "'");
    const Json& payload = payloads_.at(name);
    if (payload.at("use_pickle").get<bool>()) {
      throw runtime::Error("'" + name + "' in " + archive_.path() +
                           " is pickled, as quantized and other tensor subclasses are, and meshc "
                           "never unpickles; export the model with plain tensors");
    }
    Stored stored{kind,
                  name,
                  {},
                  {value},
                  parse_tensor_meta(payload.at("tensor_meta")),
                  payload.at("path_name")};
    // Tensors without values all name one entry, so their ties are lost.
    if (stored.meta.has_values) {
      const auto [known, is_new] = views_.try_emplace(
          stored.entry + payload.at("tensor_meta").dump(), program.stored.size());
      // The graph reads a tied parameter under one name. Two that it reads only share their memory.
      const auto is_read = [&](const std::string& name) { return read_.contains(name); };
      if (!is_new &&
          !(is_read(value) && std::ranges::any_of(program.stored[known->second].values, is_read))) {
        program.stored[known->second].aliases.push_back(name);
        program.stored[known->second].values.push_back(value);
        return;
      }
    }
    check_storage(stored);
    program.stored.push_back(std::move(stored));
  }

  void read_inputs(const Json& specs, const Json& argument_names) {
    std::vector<std::string> arguments;
    for (const Json& each : specs) {
      const auto [kind, spec] = parse_union(each);
      if (kind == "parameter") {
        add_stored(Stored::Kind::parameter, spec.at("parameter_name"), spec.at("arg").at("name"));
      } else if (kind == "buffer") {
        add_stored(spec.at("persistent").get<bool>() ? Stored::Kind::persistent_buffer
                                                     : Stored::Kind::constant,
                   spec.at("buffer_name"), spec.at("arg").at("name"));
      } else if (kind == "tensor_constant") {
        add_stored(Stored::Kind::constant, spec.at("tensor_constant_name"),
                   spec.at("arg").at("name"));
      } else if (kind == "user_input" && spec.at("arg").contains("as_tensor")) {
        arguments.push_back(spec.at("arg").at("as_tensor").at("name"));
      } else if (kind == "user_input" || kind == "constant_input") {
        arguments.emplace_back();
      }
    }
    // The graph's own names are in small letters, and serve for the parts of a list or a dict.
    const bool is_flat = argument_names.is_array() && argument_names.size() == arguments.size();
    for (size_t i = 0; i < arguments.size(); ++i) {
      if (arguments[i].empty()) continue;
      program.inputs.push_back(
          {is_flat ? argument_names[i].get<std::string>() : arguments[i], arguments[i]});
    }
  }

  void read_outputs(const Json& specs, const std::vector<std::string>& names) {
    size_t position = 0, leaf = 0;
    for (const Json& each : specs) {
      const auto [kind, spec] = parse_union(each);
      const std::string& value = program.graph.outputs.at(position++);
      if (kind == "buffer_mutation") program.mutations.push_back({spec.at("buffer_name"), value});
      if (kind != "user_output") continue;
      const std::string& name = names.at(leaf++);
      if (!name.empty() && !value.empty()) program.outputs.push_back({name, value});
    }
  }

  const Archive& archive_;
  std::map<std::string, Json> payloads_;
  std::map<std::string, size_t> views_;
  std::set<std::string> read_;
  double viewed_bytes_ = 0;
};

}  // namespace

int64_t TensorMeta::elements() const {
  return std::accumulate(sizes.begin(), sizes.end(), int64_t{1}, std::multiplies());
}

bool TensorMeta::is_contiguous() const {
  int64_t stride = 1;
  for (size_t i = sizes.size(); i-- > 0; stride *= sizes[i]) {
    if (sizes[i] != 1 && strides[i] != stride) return false;
  }
  return true;
}

std::string Origin::describe() const {
  if (file.empty()) return "";
  std::string name = file.substr(file.find_last_of("/\\") + 1, 64);
  for (char& c : name) {
    if (std::isalnum(static_cast<unsigned char>(c)) == 0 && c != '.' && c != '-') c = '_';
  }
  return fmt::format("{}:{}", name, line);
}

ExportedProgram read_program(const Archive& archive) {
  check_format(archive);
  try {
    return std::move(ProgramReader(archive).program);
  } catch (const nlohmann::json::exception& error) {
    archive.fail_as_damaged(std::string("its JSON departs from the schema: ") + error.what());
  } catch (const std::out_of_range& error) {
    archive.fail_as_damaged(std::string("its JSON departs from the schema: ") + error.what());
  }
}

}  // namespace meshc::importer
