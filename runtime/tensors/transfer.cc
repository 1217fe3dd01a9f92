#include "runtime/tensors/transfer.h"

#include <algorithm>
#include <cstring>
#include <future>

namespace meshc::runtime {
namespace {

constexpr int64_t kElementBytes = 4;
/// One thread's share of a chunk: long enough to be worth starting a thread for.
constexpr int64_t kPieceElements = 1 << 19;
/// Past this many, the copy to the device takes longer than the filling.
constexpr int kMostThreads = 16;

void fill_piece(const Slice& slice, int64_t begin, int64_t end, std::byte* out,
                const Transfer::Visit& fill) {
  const auto place = [&](int64_t local) { return out + (local - begin) * kElementBytes; };
  int64_t filled = begin;
  slice.for_each_run(begin, end, [&](const Run& run) {
    std::memset(place(filled), 0, (run.local - filled) * kElementBytes);
    fill(run, place(run.local));
    filled = run.local + run.count;
  });
  std::memset(place(filled), 0, (end - filled) * kElementBytes);
}

}  // namespace

void Transfer::upload(int64_t offset, const Slice& slice, int threads, const Visit& fill) {
  const int64_t chunk =
      std::min(slice.elements(), kPieceElements * std::min(threads, kMostThreads));
  std::byte* buffer = reserve(chunk);
  for (int64_t begin = 0; begin < slice.elements(); begin += chunk) {
    const int64_t end = std::min(begin + chunk, slice.elements());
    const auto fill_from = [&](int64_t first) {
      fill_piece(slice, first, std::min(first + kPieceElements, end),
                 buffer + (first - begin) * kElementBytes, fill);
    };
    std::vector<std::future<void>> other_pieces;
    for (int64_t first = begin + kPieceElements; first < end; first += kPieceElements) {
      other_pieces.push_back(std::async(std::launch::async, fill_from, first));
    }
    fill_from(begin);
    for (std::future<void>& piece : other_pieces) piece.get();
    device_->write(offset + begin * kElementBytes, buffer, (end - begin) * kElementBytes);
  }
}

void Transfer::download(int64_t offset, const Slice& slice, const Visit& take) {
  const int64_t chunk = std::min(slice.elements(), kPieceElements);
  std::byte* buffer = reserve(chunk);
  for (int64_t begin = 0; begin < slice.elements(); begin += chunk) {
    const int64_t end = std::min(begin + chunk, slice.elements());
    device_->read(offset + begin * kElementBytes, buffer, (end - begin) * kElementBytes);
    slice.for_each_run(begin, end, [&](const Run& run) {
      take(run, buffer + (run.local - begin) * kElementBytes);
    });
  }
}

std::byte* Transfer::reserve(int64_t elements) {
  if (std::ssize(buffer_) < elements * kElementBytes) buffer_.resize(elements * kElementBytes);
  return buffer_.data();
}

}  // namespace meshc::runtime
