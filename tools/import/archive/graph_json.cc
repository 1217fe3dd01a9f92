#include "tools/import/archive/graph_json.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <sstream>

namespace meshc::importer {
namespace {

using Json = nlohmann::json;

constexpr int64_t kMostElements = int64_t{1} << 40;
constexpr size_t kMostAxes = 16;

double parse_number(const Json& value) {
  if (value.is_boolean()) return value.get<bool>() ? 1 : 0;
  if (!value.is_string()) return value.get<double>();
  return value == "Infinity" ? INFINITY : value == "-Infinity" ? -INFINITY : NAN;
}

/// What a number or a symbol was for the sample, or NaN if that depends on the data.
double parse_hint(const Json& symbol) {
  const auto [kind, value] = parse_union(symbol);
  if (kind != "as_expr") return parse_number(value);
  return value.value("hint", Json()).is_null() ? NAN
                                               : parse_number(parse_union(value.at("hint")).second);
}

int64_t parse_size(const Json& symbol, TensorMeta& meta) {
  const double size = parse_hint(symbol);
  meta.depends_on_data |= std::isnan(size);
  if (size < 0 || size > kMostElements) throw std::out_of_range("a size is out of range");
  return std::isnan(size) ? 2 : static_cast<int64_t>(size);
}

/// The innermost call outside PyTorch itself, if there is one.
Origin parse_origin(const Json& metadata) {
  Origin origin;
  bool is_outside_torch = false;
  std::istringstream trace(metadata.value("stack_trace", ""));
  for (std::string line; std::getline(trace, line);) {
    const std::string_view opening = "File \"", closing = "\", line ";
    const size_t start = line.find(opening), end = line.rfind(closing);
    if (start > 2 || end == std::string::npos || end < start + opening.size()) continue;
    const std::string file = line.substr(start + opening.size(), end - start - opening.size());
    const bool is_torch = ("/" + file).find("/torch/") != std::string::npos;
    if (is_torch && is_outside_torch) continue;
    is_outside_torch = !is_torch;
    origin.file = file;
    std::from_chars(line.data() + end + closing.size(), line.data() + line.size(), origin.line);
  }
  // Each module is "key,path,class", and semicolons lie between them.
  const std::string modules = metadata.value("nn_module_stack", "");
  std::istringstream innermost(modules.substr(modules.rfind(';') + 1));
  for (int field = 0; field < 2; ++field) std::getline(innermost, origin.module, ',');
  return origin;
}

class GraphParser {
 public:
  explicit GraphParser(const Json& json) {
    for (const auto& [name, meta] : json.at("tensor_values").items())
      graph.tensors[name] = parse_tensor_meta(meta);
    add_symbols(json.at("sym_int_values"), "I64", Type::i32);
    add_symbols(json.at("sym_bool_values"), "BOOL", Type::boolean);
    add_symbols(json.value("sym_float_values", Json::object()), "F64", Type::f32);
    graph.inputs = names_in(json.at("inputs"));
    graph.outputs = names_in(json.at("outputs"));
    for (const Json& node : json.at("nodes")) graph.nodes.push_back(parse_node(node));
  }

  ExportedGraph graph;

 private:
  void add_symbols(const Json& symbols, const char* dtype, Type type) {
    for (const auto& [name, symbol] : symbols.items()) {
      graph.tensors[name] = {.dtype = dtype, .type = type};
      hints_[name] = parse_hint(symbol);
    }
  }

  void add_items(const std::string& kind, const Json& value, std::vector<Item>& items) const {
    if (kind == "as_tensor") {
      items.push_back({.name = value.at("name"), .number = NAN});
    } else if (kind == "as_name") {
      items.push_back({.name = value, .number = hints_.at(value)});
    } else if (kind == "as_int" || kind == "as_float" || kind == "as_bool") {
      const Type type = kind == "as_int"    ? Type::i32
                        : kind == "as_bool" ? Type::boolean
                                            : Type::f32;
      items.push_back({.number = parse_number(value), .type = type});
    } else if (kind.ends_with('s') && value.is_array()) {
      for (const Json& each : value) add_items(kind.substr(0, kind.size() - 1), each, items);
    } else if (kind.starts_with("as_sym_") || kind == "as_optional_tensor") {
      const auto [inner, held] = parse_union(value);
      add_items(inner, held, items);
    } else {
      items.push_back({.is_none = true});
    }
  }

  /// What is no value of the graph has the empty name.
  std::vector<std::string> names_in(const Json& arguments) const {
    std::vector<Item> items;
    for (const Json& argument : arguments) {
      const auto [kind, value] = parse_union(argument);
      add_items(kind, value, items);
    }
    std::vector<std::string> names(items.size());
    std::ranges::transform(items, names.begin(), &Item::name);
    return names;
  }

  ExportedNode parse_node(const Json& json) const {
    ExportedNode node{.target = json.at("target"),
                      .results = names_in(json.at("outputs")),
                      .origin = parse_origin(json.at("metadata"))};
    const std::string_view prefix = "torch.ops.";
    if (node.target.starts_with(prefix)) node.target.erase(0, prefix.size());
    for (const Json& input : json.at("inputs")) {
      Argument& argument = node.arguments.emplace_back(Argument{.name = input.at("name")});
      const auto [kind, value] = parse_union(input.at("arg"));
      if (kind == "as_string") {
        argument.text = value;
      } else if (kind == "as_graph") {
        argument.graph = std::make_shared<ExportedGraph>(parse_graph(value.at("graph")));
      } else if (kind != "as_none") {
        add_items(kind, value, argument.items);
      }
    }
    return node;
  }

  std::map<std::string, double> hints_;
};

}  // namespace

std::pair<std::string, const Json&> parse_union(const Json& value) {
  if (!value.is_object() || value.size() != 1) throw std::out_of_range("a union has not one key");
  return {value.begin().key(), value.begin().value()};
}

TensorMeta parse_tensor_meta(const Json& json) {
  static const std::map<double, const char*> kDtypes{
      {1, "U8"},  {2, "I8"},  {3, "I16"},  {4, "I32"},  {5, "I64"},   {6, "F16"},
      {7, "F32"}, {8, "F64"}, {10, "F32"}, {11, "F64"}, {12, "BOOL"}, {13, "BF16"}};
  TensorMeta meta{.is_trained = json.at("requires_grad"),
                  .has_values = json.at("device").at("type") != "meta"};
  if (const auto found = kDtypes.find(json.at("dtype")); found != kDtypes.end())
    meta.dtype = found->second;
  if (meta.dtype.find('F') == std::string::npos && !meta.dtype.empty())
    meta.type = meta.dtype == "BOOL" ? Type::boolean : Type::i32;
  double elements = 1;
  for (const Json& size : json.at("sizes")) {
    meta.sizes.push_back(parse_size(size, meta));
    elements *= std::max<double>(meta.sizes.back(), 1);
  }
  for (const Json& stride : json.at("strides")) meta.strides.push_back(parse_size(stride, meta));
  meta.offset = parse_size(json.at("storage_offset"), meta);
  if (elements > kMostElements || meta.sizes.size() > kMostAxes)
    throw std::out_of_range("a tensor is over the limit of 2^40 entries or 16 axes");
  if (meta.strides.size() != meta.sizes.size())
    throw std::out_of_range("a tensor has not one stride for each size");
  meta.is_complex = json.at("dtype") == 10 || json.at("dtype") == 11;
  if (!meta.is_complex) return meta;
  for (int64_t& stride : meta.strides) stride *= 2;
  meta.sizes.push_back(2), meta.strides.push_back(1), meta.offset *= 2;
  return meta;
}

ExportedGraph parse_graph(const Json& graph) { return std::move(GraphParser(graph).graph); }

}  // namespace meshc::importer
