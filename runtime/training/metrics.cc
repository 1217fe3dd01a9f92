#include "runtime/training/metrics.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cstddef>
#include <filesystem>
#include <iterator>
#include <string_view>

#include "runtime/base/files/json.h"
#include "runtime/base/files/mapped_file.h"
#include "runtime/base/files/paths.h"

namespace meshc::runtime {
namespace {

constexpr std::string_view kLineStart = R"({"step": )";

/// 0 for a line that names none. An editor or a tool may have rewritten the file.
int64_t step_of(std::string_view line) {
  constexpr std::string_view kKey = R"("step")";
  const size_t key = line.find(kKey);
  if (key == std::string_view::npos) return 0;
  const size_t value = std::min(line.find_first_not_of(": \t", key + kKey.size()), line.size());
  int64_t step = 0;
  std::from_chars(line.data() + value, line.data() + line.size(), step);
  return step;
}

/// What a job that was killed in a write leaves at the end, or a host that lost power.
bool is_torn(std::string_view line) {
  if (line.ends_with('\n') || line.ends_with('}')) return false;
  return line.starts_with(kLineStart) || kLineStart.starts_with(line) || line.ends_with('\0');
}

std::string_view lines_up_to(int64_t last_step, std::string_view text) {
  size_t kept = 0;
  while (kept < text.size()) {
    const size_t end = std::min(text.find('\n', kept), text.size() - 1) + 1;
    const std::string_view line = text.substr(kept, end - kept);
    if (step_of(line) > last_step || is_torn(line)) break;
    kept = end;
  }
  return text.substr(0, kept);
}

}  // namespace

void Metrics::resume_after(int64_t step) {
  if (path_.empty() || is_stream(path_) || !std::filesystem::exists(path_)) return;
  const MappedFile old(path_);
  const std::string_view kept = lines_up_to(step, old.bytes());
  const bool lacks_line_end = !kept.empty() && !kept.ends_with('\n');
  last_kept_line_ = kept.substr(kept.substr(0, kept.size() - 1).rfind('\n') + 1);
  file_.emplace(path_, kept.size());
  if (lacks_line_end) file_->append("\n");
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

void Metrics::append(int64_t step, const Scores& scores) {
  if (path_.empty()) return;
  if (!file_) file_.emplace(path_);
  std::string line =
      fmt::format(R"({}{}, "eval": {{"examples": {})", kLineStart, step, scores.examples);
  for (const auto& [name, value, better] : scores.metrics) {
    line += fmt::format(", {}: {}", json_string(name), json_number(value));
  }
  line += "}}\n";
  if (line != last_kept_line_) file_->append(line);
}

void Metrics::sync() const {
  if (file_) file_->sync();
}

std::string describe(int64_t step, const Scores& scores) {
  std::string line = fmt::format("step {}  evaluation of {} examples", step, scores.examples);
  for (const auto& [name, value, better] : scores.metrics)
    line += fmt::format("  {} {:.4f}", name, value);
  return line;
}

}  // namespace meshc::runtime
