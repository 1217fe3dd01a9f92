#include "runtime/training/export.h"

#include <algorithm>
#include <map>
#include <vector>

#include "runtime/base/messages.h"
#include "runtime/base/safetensors/layout.h"
#include "runtime/base/tensors/stored.h"
#include "runtime/base/tensors/values.h"
#include "runtime/base/types.h"
#include "runtime/engine/weights/initialize.h"

namespace meshc::runtime {
namespace {

constexpr int64_t kChunkElements = 1 << 20;
/// From here on, f16 rounds to infinity.
constexpr float kBeyondF16 = 65520;

class Export {
 public:
  Export(const Program& program, const Options& options, const std::string& trained)
      : program_(program),
        options_(options),
        trained_(trained),
        layout_(lay_out()),
        file_(std::make_unique<AtomicFile>(saved_weights_path(program, options))) {
    file_->write_at(0, layout_.head());
  }

  std::unique_ptr<AtomicFile> run(const GivenWeights* given, World& world) {
    for (const Variable& variable : program_.variables) {
      if (is_exported(variable))
        write(variable, FirstValues(variable, given, options_.seed), world);
    }
    file_->sync_in_parts(layout_.file_bytes());
    return std::move(file_);
  }

 private:
  bool is_exported(const Variable& variable) const {
    return variable.is_weight() && !variable.is_copy &&
           (options_.saves_adapter(program_) ? !variable.is_base : !is_factor(variable.name));
  }

  std::string exported_name(const std::string& name) const {
    return options_.saves_adapter(program_) ? name_in_adapter(name) : name;
  }

  Type type_of(const std::string& name) const {
    return is_batch_counter(name) ? Type::f32 : options_.save_precision;
  }

  SafetensorsLayout lay_out() const {
    std::map<std::string, std::vector<int64_t>> shapes;
    std::map<std::string, Type> types;
    for (const Variable& variable : program_.variables) {
      if (!is_exported(variable)) continue;
      for (const std::string& name : stored_names(variable)) {
        shapes[exported_name(name)] = variable.stored_shape;
        types[exported_name(name)] = type_of(name);
      }
    }
    return SafetensorsLayout(shapes, types, trained_.metadata());
  }

  void write(const Variable& variable, const FirstValues& base, World& world) {
    const int64_t elements =
        whole_elements(std::span(variable.shape).subspan(variable.item_rank()));
    for (int64_t item = 0; const std::string& name : stored_names(variable)) {
      const std::optional<LowRank> term =
          LowRank::find(trained_, program_.lora, name, variable.stored_shape);
      for (int64_t first = 0; first < elements; first += kChunkElements) {
        const int64_t count = std::min(kChunkElements, elements - first);
        values_.resize(count);
        if (variable.is_base) {
          base.read({.item = item, .first = first, .count = count}, values_.data());
        } else {
          trained_.find(name)->read(first, count, values_.data());
        }
        if (term) term->add_to(first, count, values_.data());
        file_->write_at(layout_.position(exported_name(name)) + first * size_of(type_of(name)),
                        encode(name));
        world.report_progress();
      }
      ++item;
    }
  }

  std::string_view encode(const std::string& name) {
    const Type type = type_of(name);
    if (type == Type::f32)
      return {reinterpret_cast<const char*>(values_.data()), values_.size() * sizeof(float)};
    if (type == Type::f16 &&
        std::ranges::any_of(values_, [](float x) { return std::abs(x) >= kBeyondF16; }))
      fail("'{}' is too large for f16; give --save-precision bf16 or f32", name);
    rounded_.resize(values_.size());
    round_to(type, values_.data(), std::ssize(values_), rounded_.data());
    return {reinterpret_cast<const char*>(rounded_.data()), rounded_.size() * sizeof(uint16_t)};
  }

  const Program& program_;
  const Options& options_;
  SafetensorsReader trained_;
  SafetensorsLayout layout_;
  std::unique_ptr<AtomicFile> file_;
  std::vector<float> values_;
  std::vector<uint16_t> rounded_;
};

}  // namespace

std::string saved_weights_path(const Program& program, const Options& options) {
  return options.saves_adapter(program) ? adapter_weights_path(options.save)
                                        : weights_path(options.save);
}

std::unique_ptr<AtomicFile> export_weights(const Program& program, const Options& options,
                                           const std::string& trained, const GivenWeights* given,
                                           World& world) {
  return Export(program, options, trained).run(given, world);
}

}  // namespace meshc::runtime
