// Events are protocol buffers, in TensorFlow's record format.

#include "runtime/training/tensorboard.h"

#include <fmt/format.h>
#include <unistd.h>

#include <bit>
#include <chrono>
#include <filesystem>

namespace meshc::runtime {
namespace {

/// A field's number times 8, plus the kind of its encoding.
enum Key : char {
  kWallTime = 1 * 8 + 1,
  kStep = 2 * 8,
  kFileVersion = 3 * 8 + 2,
  kSummary = 5 * 8 + 2,
  kSessionLog = 7 * 8 + 2,
  kStatus = 1 * 8,
  kValue = 1 * 8 + 2,
  kTag = 1 * 8 + 2,
  kSimpleValue = 2 * 8 + 5
};
constexpr int kSessionStart = 1;

template <class Number>
std::string bytes_of(Number number) {
  return {reinterpret_cast<const char*>(&number), sizeof number};
}

std::string varint(uint64_t number) {
  std::string bytes;
  for (; number >= 0x80; number >>= 7) bytes += static_cast<char>(number | 0x80);
  return bytes + static_cast<char>(number);
}

std::string field(Key key, const std::string& bytes) { return static_cast<char>(key) + bytes; }
std::string sized_field(Key key, const std::string& bytes) {
  return field(key, varint(bytes.size()) + bytes);
}

std::string scalar(const std::string& tag, double value) {
  return sized_field(
      kValue, sized_field(kTag, tag) + field(kSimpleValue, bytes_of(static_cast<float>(value))));
}

/// `bytes`, and their masked CRC32C.
std::string checked(const std::string& bytes) {
  uint32_t crc = ~0U;
  for (const char byte : bytes) {
    crc ^= static_cast<uint8_t>(byte);
    for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1) ^ (0x82F63B78 * (crc & 1));
  }
  return bytes + bytes_of(std::rotr(~crc, 15) + 0xA282EAD8);
}

double seconds_now() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

}  // namespace

void TensorBoard::start_after(int64_t step) {
  if (folder_.empty()) return;
  std::filesystem::create_directories(folder_);
  // Readers take a folder's files in the order of their names.
  file_.emplace(
      fmt::format("{}/events.out.tfevents.{:.6f}.{}", folder_, seconds_now(), ::getpid()));
  write_event(0, sized_field(kFileVersion, "brain.Event:2"));
  write_event(step + 1, sized_field(kSessionLog, field(kStatus, varint(kSessionStart))));
}

void TensorBoard::append(const StepResult& result) const {
  if (!file_) return;
  write_event(result.step, sized_field(kSummary, scalar("loss", result.loss) +
                                                     scalar("grad_norm", result.grad_norm) +
                                                     scalar("lr", result.learning_rate) +
                                                     scalar("step_seconds", result.seconds)));
}

void TensorBoard::append(int64_t step, const Scores& scores) const {
  std::string summary;
  for (const auto& [name, value, better] : scores.metrics) summary += scalar("eval/" + name, value);
  write_event(step, sized_field(kSummary, summary));
}

void TensorBoard::write_event(int64_t step, const std::string& fields) const {
  const std::string event =
      field(kWallTime, bytes_of(seconds_now())) + field(kStep, varint(step)) + fields;
  if (file_) file_->append(checked(bytes_of(uint64_t{event.size()})) + checked(event));
}

}  // namespace meshc::runtime
