#include "runtime/collectives/exchanger.h"

#include <algorithm>
#include <utility>

#include "runtime/base/types.h"
#include "runtime/collectives/combine.h"

namespace meshc::runtime {
namespace {

/// A round moves about this much, so that buffers are bounded and counts fit in an int.
constexpr int64_t kRoundBytes = 2 << 20;
/// Below this, a message costs more to start than to carry.
constexpr int64_t kSmallBytes = 64 << 10;
constexpr int kWidestStage = 4;

int64_t divide_into_lines(int64_t bytes, int64_t parts) {
  return (bytes + (parts * kCacheLine) - 1) / (parts * kCacheLine) * kCacheLine;
}

/// How much a member sends to each other one in a round.
int64_t block_piece(int64_t members) {
  return std::max(kSmallBytes, divide_into_lines(kRoundBytes, members));
}

/// The largest factor of `members` up to kWidestStage, or else the smallest.
int stage_width(int members) {
  for (int width = kWidestStage; width > 1; --width) {
    if (members % width == 0) return width;
  }
  int width = kWidestStage + 1;
  while (members % width != 0) ++width;
  return width;
}

template <class Visit>
void for_each_piece(int64_t bytes, int64_t piece, Visit visit) {
  for (int64_t at = 0; at < bytes; at += piece) visit(at, std::min(piece, bytes - at));
}

}  // namespace

Exchanger::Exchanger(World& world, std::vector<LinkedGroup> groups)
    : world_(world), groups_(std::move(groups)) {
  for (const LinkedGroup& group : groups_) {
    const size_t members = group.ranks.size();
    if (members == 0) continue;
    received_.resize(std::max<size_t>(received_.size(), members * block_piece(members)));
    terms_.reserve(members);
  }
  packed_.resize(std::max<size_t>(kRoundBytes, received_.size()));
}

void Exchanger::run(const Exchange& call, std::span<const Transfer> tensors) {
  call_ = call;
  group_ = &groups_[call.group];
  const auto* in = static_cast<const std::byte*>(tensors.front().in);
  auto* out = static_cast<std::byte*>(tensors.front().out);
  const int64_t bytes = tensors.front().count * size_of(call.type);
  switch (call.kind) {
    case Exchange::Kind::all_reduce:
      return tensors.size() == 1 ? all_reduce(in, out, bytes) : sum_bucket(tensors);
    case Exchange::Kind::all_gather:
    case Exchange::Kind::reduce_scatter:
    case Exchange::Kind::all_to_all:
      return for_each_round(tensors, call.type, block_piece(members()), pieces_,
                            [&](int64_t round_bytes) { trade_pieces(round_bytes); });
    case Exchange::Kind::permute:
      return permute(in, out, bytes);
    case Exchange::Kind::send:
    case Exchange::Kind::recv:
      return pass(in, out, bytes);
  }
}

void Exchanger::all_reduce(const std::byte* in, std::byte* out, int64_t bytes) {
  for_each_piece(bytes, kRoundBytes,
                 [&](int64_t at, int64_t size) { reduce_in_stages(1, in + at, out + at, size); });
}

// A member's index is read as digits, and a stage reduces among those that differ in one digit.
// Each of them takes a part to the next stage, and shares it on the way back. So a member sends
// less than twice its data, to a number of peers that grows with the logarithm of the group.
void Exchanger::reduce_in_stages(int stride, const std::byte* in, std::byte* out, int64_t bytes) {
  if (stride == members()) {
    if (in != out) std::copy_n(in, bytes, out);
    return;
  }
  const int width = stage_width(members() / stride), own = group_->self / stride % width;
  const auto peer = [&](int digit) { return group_->self + ((digit - own) * stride); };
  // If all take the whole, nothing needs to come back.
  const bool whole = bytes * width <= kSmallBytes;
  const int64_t part = divide_into_lines(bytes, whole ? 1 : width);
  const auto begin = [&](int digit) { return whole ? 0 : std::min(bytes, digit * part); };
  const auto size = [&](int digit) { return std::min(part, bytes - begin(digit)); };

  terms_.clear();
  for (int digit = 0; digit < width; ++digit) {
    std::byte* slot = received_.data() + (digit * part);
    terms_.push_back(digit == own ? in + begin(own) : slot);
    if (digit == own) continue;
    receive(peer(digit), slot, size(own));
    send(peer(digit), in + begin(digit), size(digit));
  }
  finish_round();
  std::byte* total = out + begin(own);
  combine(call_.type, call_.reduction, terms_, 0, total, size(own) / size_of(call_.type));
  reduce_in_stages(stride * width, total, total, size(own));
  if (whole) return;
  for (int digit = 0; digit < width; ++digit) {
    if (digit == own) continue;
    receive(peer(digit), out + begin(digit), size(digit));
    send(peer(digit), total, size(own));
  }
  finish_round();
}

// Small tensors travel packed together, and large ones where they lie.
void Exchanger::sum_bucket(std::span<const Transfer> bucket) {
  const auto bytes_of = [&](const Transfer& tensor) {
    return std::span(static_cast<std::byte*>(tensor.out), tensor.count * size_of(call_.type));
  };
  for (auto next = bucket.begin(); next != bucket.end();) {
    const auto first = next;
    std::byte* end = packed_.data();
    for (; next != bucket.end() && end - packed_.data() <= kRoundBytes - kSmallBytes; ++next) {
      const std::span<std::byte> tensor = bytes_of(*next);
      if (tensor.size() <= kSmallBytes) {
        end = std::ranges::copy(tensor, end).out;
      } else {
        all_reduce(tensor.data(), tensor.data(), std::ssize(tensor));
      }
    }
    all_reduce(packed_.data(), packed_.data(), end - packed_.data());
    const std::byte* sum = packed_.data();
    for (const Transfer& summand : std::span(first, next)) {
      const std::span<std::byte> tensor = bytes_of(summand);
      if (tensor.size() > kSmallBytes) continue;
      std::copy_n(sum, tensor.size(), tensor.data());
      sum += tensor.size();
    }
  }
}

// Small pieces travel packed in one message, and large ones each in its own. A member's stretch of
// `received_` has a place for every piece, but a large one that is not summed lands in the output.
void Exchanger::trade_pieces(int64_t bytes) {
  const int self = group_->self;
  const bool sums = call_.kind == Exchange::Kind::reduce_scatter;
  const auto block_for = [&](int member) { return call_.reads_blocks() ? member : 0; };
  const auto is_small = [](const TensorPiece& piece) { return piece.bytes <= kSmallBytes; };
  auto first_large = std::partition(pieces_.begin(), pieces_.end(), is_small);
  if (first_large - pieces_.begin() == 1) first_large = pieces_.begin();
  const std::span small(pieces_.begin(), first_large), large(first_large, pieces_.end());
  const auto stretch = [&](int member) { return received_.data() + (member * bytes); };

  int64_t packed_bytes = 0;
  for (const TensorPiece& piece : small) packed_bytes += piece.bytes;
  std::byte* end = packed_.data();
  for (int block = 0; block <= block_for(members() - 1); ++block) {
    for (const TensorPiece& piece : small) end = std::copy_n(piece.in(block), piece.bytes, end);
  }
  // Each starts with its neighbour, so that they do not all send to one member at once.
  for (int distance = 1; distance < members(); ++distance) {
    const int source = (self + members() - distance) % members();
    const int target = (self + distance) % members();
    receive(source, stretch(source), packed_bytes);
    send(target, packed_.data() + (block_for(target) * packed_bytes), packed_bytes);
    for (int64_t at = packed_bytes; const TensorPiece& piece : large) {
      receive(source, sums ? stretch(source) + at : piece.out(source), piece.bytes);
      send(target, piece.in(block_for(target)), piece.bytes);
      at += piece.bytes;
    }
  }
  if (!sums) {
    for (const TensorPiece& piece : pieces_) {
      std::copy_n(piece.in(block_for(self)), piece.bytes, piece.out(self));
    }
  }
  finish_round();
  if (sums) return sum_received(bytes);
  unpack_received(small, bytes);
}

void Exchanger::sum_received(int64_t stretch_bytes) {
  for (int64_t at = 0; const TensorPiece& piece : pieces_) {
    terms_.clear();
    for (int member = 0; member < members(); ++member) {
      const std::byte* received = received_.data() + (member * stretch_bytes) + at;
      terms_.push_back(member == group_->self ? piece.in(member) : received);
    }
    combine(call_.type, Reduction::sum, terms_, 0, piece.out(0), piece.bytes / size_of(call_.type));
    at += piece.bytes;
  }
}

void Exchanger::unpack_received(std::span<const TensorPiece> pieces, int64_t stretch_bytes) {
  for (int member = 0; member < members(); ++member) {
    if (member == group_->self) continue;
    const std::byte* received = received_.data() + (member * stretch_bytes);
    for (const TensorPiece& piece : pieces) {
      std::copy_n(received, piece.bytes, piece.out(member));
      received += piece.bytes;
    }
  }
}

void Exchanger::permute(const std::byte* in, std::byte* out, int64_t bytes) {
  if (call_.source == group_->self) {
    std::copy_n(in, bytes, out);
    return;
  }
  pass(in, out, bytes);
}

void Exchanger::pass(const std::byte* in, std::byte* out, int64_t bytes) {
  for_each_piece(bytes, kRoundBytes, [&](int64_t at, int64_t size) {
    if (out != nullptr) receive(call_.source, out + at, size);
    if (in != nullptr) send(call_.target, in + at, size);
    finish_round();
  });
}

void Exchanger::send(int member, const std::byte* data, int64_t bytes) {
  if (bytes > 0) group_->link->send(group_->ranks[member], data, bytes);
}

void Exchanger::receive(int member, std::byte* data, int64_t bytes) {
  if (bytes > 0) group_->link->receive(group_->ranks[member], data, bytes);
}

void Exchanger::finish_round() {
  if (members() > 1) group_->link->complete(urgent_);
  world_.report_progress();
}

}  // namespace meshc::runtime
