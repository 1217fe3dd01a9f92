#include "runtime/training/metrics.h"

#include <fmt/format.h>

#include <charconv>
#include <cstddef>
#include <filesystem>
#include <iterator>
#include <string_view>

#include "runtime/files/mapped_file.h"
#include "runtime/files/paths.h"

namespace meshc::runtime {
namespace {

constexpr std::string_view kLineStart = R"({"step": )";

/// 0 for a line that no job wrote.
int64_t step_of(std::string_view line) {
  int64_t step = 0;
  if (line.starts_with(kLineStart)) {
    std::from_chars(line.data() + kLineStart.size(), line.data() + line.size(), step);
  }
  return step;
}

size_t bytes_up_to(int64_t last_step, std::string_view text) {
  size_t kept = 0;
  for (size_t end = text.find('\n'); end != std::string_view::npos; end = text.find('\n', kept)) {
    const int64_t step = step_of(text.substr(kept, end - kept));
    if (step < 1 || step > last_step) break;
    kept = end + 1;
  }
  return kept;
}

}  // namespace

void Metrics::resume_after(int64_t step) {
  if (path_.empty() || is_stream(path_) || !std::filesystem::exists(path_)) return;
  const size_t kept_bytes = bytes_up_to(step, MappedFile(path_).bytes());
  file_.emplace(path_, kept_bytes);
}

void Metrics::append(const StepResult& result) {
  if (path_.empty()) return;
  if (!file_) file_.emplace(path_);
  fmt::memory_buffer line;
  const auto out = std::back_inserter(line);
  fmt::format_to(out, R"({}{}, "loss": {}, "grad_norm": {}, "lr": {}, )", kLineStart, result.step,
                 result.loss, result.grad_norm, result.learning_rate);
  if (shows_loss_scale_) fmt::format_to(out, R"("loss_scale": {}, )", result.loss_scale);
  fmt::format_to(out, "\"step_seconds\": {:.6g}}}\n", result.seconds);
  file_->append({line.data(), line.size()});
}

void Metrics::sync() const {
  if (file_) file_->sync();
}

}  // namespace meshc::runtime
