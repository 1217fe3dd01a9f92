// LoRA adapters, as PEFT stores them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/base/program.h"
#include "runtime/base/safetensors/reader.h"

namespace meshc::runtime {

/// What PEFT puts before the model's own names.
inline constexpr std::string_view kPeftPrefix = "base_model.model.";

inline std::string adapter_weights_path(const std::string& folder) {
  return folder + "/adapter_model.safetensors";
}
inline std::string adapter_config_path(const std::string& folder) {
  return folder + "/adapter_config.json";
}

/// A config.json there would make transformers take the folder for a whole model.
inline std::string adapter_labels_path(const std::string& folder) {
  return folder + "/labels.json";
}

/// The names of the matrices A and B of the weight `name`.
std::string factor_name(const std::string& name, char factor);
inline bool is_factor(const std::string& name) { return name.starts_with(kPeftPrefix); }
/// Under which an adapter's file holds a factor, or a tensor that is trained whole.
inline std::string name_in_adapter(const std::string& name) {
  return is_factor(name) ? name : std::string(kPeftPrefix) + name;
}

/// Throws if the folder's config asks for more than plain LoRA. Under rsLoRA, alpha is the one that
/// gives the same scale.
Lora read_adapter_config(const std::string& folder);
std::string adapter_config_text(const Program& program, const std::string& base_folder);

/// What an adapter adds to one weight: B A alpha / rank.
class LowRank {
 public:
  /// Nothing if `file` has no factors for the weight `name`. Throws if they do not fit its `shape`.
  static std::optional<LowRank> find(const SafetensorsReader& file, const Lora& lora,
                                     const std::string& name, const std::vector<int64_t>& shape);

  /// `values` are the weight's elements from `first` on.
  void add_to(int64_t first, int64_t count, float* values) const;

 private:
  int64_t rank_ = 0, columns_ = 0;
  /// [rows, rank] and [rank, columns], of the weight as it is stored.
  std::vector<float> left_, right_;
};

}  // namespace meshc::runtime
