#include "runtime/engine/weights/adapter.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <nlohmann/json.hpp>
#include <set>

#include "runtime/base/files/json.h"
#include "runtime/base/files/mapped_file.h"
#include "runtime/base/messages.h"
#include "runtime/base/tensors/stored.h"
#include "runtime/base/tensors/values.h"

namespace meshc::runtime {
namespace {

using Json = nlohmann::json;

/// With any of these, an adapter computes something else than W + B A alpha / rank.
constexpr std::array kVariants{"alora_invocation_tokens",
                               "alpha_pattern",
                               "arrow_config",
                               "kasa_config",
                               "layer_replication",
                               "lora_bias",
                               "monteclora_config",
                               "rank_pattern",
                               "target_parameters",
                               "trainable_token_indices",
                               "use_bdlora",
                               "use_dora",
                               "use_qalora"};
/// The other ways to initialize an adapter change the base too.
constexpr std::array kPlainInitializations{"gaussian", "eva", "orthogonal"};

std::vector<float> read_matrix(const SafetensorsReader& file, const StoredTensor& tensor,
                               bool transposed) {
  file.require_kind(tensor, Type::f32);
  std::vector<float> values(tensor.elements());
  tensor.read(0, std::ssize(values), values.data());
  if (find_non_finite(values.data(), std::ssize(values)) < std::ssize(values))
    fail("{}: tensor '{}' is not finite", file.path(), tensor.name);
  if (!transposed) return values;
  std::vector<float> result(values.size());
  const int64_t rows = tensor.shape[0], columns = tensor.shape[1];
  for (int64_t i = 0; i < std::ssize(values); ++i)
    result[i % columns * rows + i / columns] = values[i];
  return result;
}

Json task_of(const Program& program) {
  for (const Input& input : program.functions.front().inputs) {
    if (input.role.task == Role::Task::documents) return "CAUSAL_LM";
    if (input.role.task == Role::Task::corrupted_spans) return "SEQ_2_SEQ_LM";
  }
  return nullptr;
}

}  // namespace

std::string factor_name(const std::string& name, char factor) {
  const std::string module = name.ends_with(".weight") ? name.substr(0, name.rfind('.')) : name;
  return fmt::format("{}{}.lora_{}.weight", kPeftPrefix, module, factor);
}

Lora read_adapter_config(const std::string& folder) {
  const std::string path = adapter_config_path(folder);
  Json config = parse_json_object(read_small_file(path), path);
  const auto refuse_unless = [&](bool holds, const char* key) {
    if (holds) return;
    fail(
        "{}: \"{}\": {} is not implemented; merge the adapter with PEFT's merge_and_unload, and "
        "give the result as --init",
        path, key, config[key].dump());
  };
  refuse_unless(config["peft_type"] == "LORA", "peft_type");
  for (const char* key : kVariants) refuse_unless(config[key].empty() || config[key] == false, key);
  const Json& start = config["init_lora_weights"];
  refuse_unless(!start.is_string() ||
                    std::ranges::count(kPlainInitializations, start.get<std::string>()) != 0,
                "init_lora_weights");
  if (!config["r"].is_number_unsigned() || config["r"] == 0 || !config["lora_alpha"].is_number())
    fail("{} needs a whole number above 0 as \"r\", and a number as \"lora_alpha\"", path);
  Lora lora{.rank = config["r"],
            .alpha = config["lora_alpha"],
            .fan_in_fan_out = config["fan_in_fan_out"] == true};
  if (config["use_rslora"] == true) lora.alpha *= std::sqrt(lora.rank);
  return lora;
}

std::string adapter_config_text(const Program& program, const std::string& base_folder) {
  const Lora& lora = program.lora;
  std::set<std::string> adapted, whole;
  for (const Variable& variable : program.variables) {
    if (!variable.is_fresh) continue;
    for (const std::string& name : stored_names(variable)) {
      if (is_factor(name)) {
        adapted.insert(name.substr(0, name.rfind(".lora_")).substr(kPeftPrefix.size()));
      } else {
        whole.insert(name.substr(0, name.rfind('.')));
      }
    }
  }
  const Json config{{"peft_type", "LORA"},
                    {"task_type", task_of(program)},
                    {"base_model_name_or_path", base_folder.empty() ? Json() : Json(base_folder)},
                    {"r", lora.rank},
                    {"lora_alpha", lora.alpha == std::floor(lora.alpha) && lora.alpha < 0x1p53
                                       ? Json(std::llround(lora.alpha))
                                       : Json(lora.alpha)},
                    {"lora_dropout", lora.dropout},
                    {"target_modules", lora.targets.empty() ? Json(adapted) : Json(lora.targets)},
                    {"modules_to_save", whole.empty() ? Json() : Json(whole)},
                    {"fan_in_fan_out", lora.fan_in_fan_out},
                    {"bias", "none"},
                    {"inference_mode", true}};
  return config.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

std::optional<LowRank> LowRank::find(const SafetensorsReader& file, const Lora& lora,
                                     const std::string& name, const std::vector<int64_t>& shape) {
  const StoredTensor *a = file.find(factor_name(name, 'A')), *b = file.find(factor_name(name, 'B'));
  if (a == nullptr || b == nullptr) return std::nullopt;
  const size_t in = lora.fan_in_fan_out ? 0 : 1;
  if (shape.size() != 2 || a->shape != std::vector{lora.rank, shape[in]} ||
      b->shape != std::vector{shape[1 - in], lora.rank}) {
    fail(
        "{}: the factors [{}] and [{}] do not fit '{}', of shape [{}], at rank {}; it is an "
        "adapter for another model",
        file.path(), fmt::join(b->shape, ", "), fmt::join(a->shape, ", "), name,
        fmt::join(shape, ", "), lora.rank);
  }
  LowRank term;
  term.rank_ = lora.rank;
  term.columns_ = shape[1];
  term.left_ = read_matrix(file, lora.fan_in_fan_out ? *a : *b, lora.fan_in_fan_out);
  term.right_ = read_matrix(file, lora.fan_in_fan_out ? *b : *a, lora.fan_in_fan_out);
  for (float& value : term.left_)
    value *= static_cast<float>(lora.alpha / static_cast<double>(lora.rank));
  return term;
}

void LowRank::add_to(int64_t first, int64_t count, float* values) const {
  for (const int64_t end = first + count; first < end;) {
    const int64_t row = first / columns_, column = first % columns_,
                  width = std::min(columns_ - column, end - first);
    for (int64_t r = 0; r < rank_; ++r) {
      const float factor = left_[row * rank_ + r];
      const float* right = &right_[r * columns_ + column];
      for (int64_t i = 0; i < width; ++i) values[i] += factor * right[i];
    }
    first += width;
    values += width;
  }
}

}  // namespace meshc::runtime
