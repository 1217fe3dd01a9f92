#include "tests/emulator/transfers.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <string>
#include <type_traits>

#include "tests/emulator/floats.h"
#include "tests/emulator/launch_order.h"
#include "tests/emulator/machine.h"
#include "tests/emulator/memory.h"
#include "tests/emulator/messages.h"
#include "tests/emulator/streams.h"

namespace meshc::emulator {

struct Transfer {
  struct Party {
    int rank;
    bool remote;
    cudaStream_t stream = nullptr;  ///< Null until the party issues its call, and if it is remote.
    bool started = false;
    std::string data;
  };

  std::string subject, signature;
  /// By rank; or the sender, then the receiver.
  std::vector<Party> parties;
  std::shared_ptr<Meeting> meeting = std::make_shared<Meeting>();
};

namespace {

int pending_groups = 0;

/// Calls `visit` with a value of the type.
template <class Visit>
void with_type(ncclDataType_t type, Visit visit) {
  if (type == ncclFloat32) return visit(float{});
  if (type == ncclBfloat16) return visit(Bf16{});
  if (type == ncclFloat16) return visit(F16{});
  if (type == ncclInt32) return visit(int32_t{});
  if (type == ncclInt64) return visit(int64_t{});
  require(type == ncclUint8, "an NCCL type is not emulated");
  visit(uint8_t{});
}

/// As on a GPU, the maximum and the minimum ignore NaN, and each sum is rounded to its type.
template <class T>
T combine(ncclRedOp_t reduction, T a, T b) {
  if constexpr (sizeof(T) == 2) {
    return static_cast<T>(combine(reduction, static_cast<float>(a), static_cast<float>(b)));
  } else if constexpr (std::is_floating_point_v<T>) {
    if (reduction == ncclSum) return a + b;
    return reduction == ncclMax ? std::fmax(a, b) : std::fmin(a, b);
  } else {
    if (reduction == ncclSum) return static_cast<T>(static_cast<uint64_t>(a) + b);
    return reduction == ncclMax ? std::max(a, b) : std::min(a, b);
  }
}

/// One rank's side of a transfer.
struct Part {
  Part(ncclComm& communicator, const Call& call) : call(call), gpu(communicator.gpu) {
    with_type(call.type, [&](auto value) { block = call.count * sizeof(value); });
    const size_t all = block * communicator.clique->size;
    in_bytes = call.kind == CallKind::reduce_scatter ? all : is(CallKind::receive) ? 0 : block;
    out_bytes = call.kind == CallKind::all_gather ? all : is(CallKind::send) ? 0 : block;
    party = is(CallKind::send) ? 0 : is(CallKind::receive) ? 1 : communicator.rank;
    if (in_bytes != 0) require_memory(communicator.gpu, call.in, in_bytes, "NCCL's input");
    if (out_bytes != 0) require_memory(communicator.gpu, call.out, out_bytes, "NCCL's output");
  }

  bool is(CallKind kind) const { return call.kind == kind; }
  bool collective() const { return !is(CallKind::send) && !is(CallKind::receive); }

  std::string signature() const {
    constexpr const char* kNames[] = {"all-reduce", "all-gather", "reduce-scatter", "send", "send"};
    return std::string(kNames[static_cast<int>(call.kind)]) + " of " + std::to_string(call.count) +
           " elements (type " + std::to_string(call.type) + ", operation " +
           std::to_string(call.reduction) + (call.captured ? ") in a graph" : ")");
  }

  void require_signature(const std::string& peers) const {
    if (peers == signature()) return;
    fault("mismatched collectives: GPU " + std::to_string(gpu) + " issues " + signature() +
          " where a peer issued " + peers);
  }

  bool in_place() const {
    const auto* in = static_cast<const std::byte*>(call.in);
    const auto* out = static_cast<const std::byte*>(call.out);
    if (is(CallKind::all_gather)) return in == out + (party * block);
    if (is(CallKind::reduce_scatter)) return out == in + (party * block);
    return in == out;
  }

  void match(ncclComm& communicator, cudaStream_t stream) {
    Clique& clique = *communicator.clique;
    Route route{-1, -1};
    if (is(CallKind::send)) route = {communicator.rank, call.peer};
    if (is(CallKind::receive)) route = {call.peer, communicator.rank};
    const std::pair key(route, communicator.issued[{route, is(CallKind::receive)}]++);
    transfer = clique.unmatched.try_emplace(key, std::make_shared<Transfer>()).first->second;
    if (transfer->parties.empty()) {
      transfer->subject =
          clique.name + '-' + std::to_string(route.first) + '-' + std::to_string(key.second);
      transfer->signature = signature();
      for (int i = 0; i < (collective() ? clique.size : 2); ++i) {
        const int rank = collective() ? i : i == 0 ? route.first : route.second;
        transfer->parties.push_back({rank, !clique.ranks.contains(rank)});
        if (clique.ranks.contains(rank)) ++transfer->meeting->expected;
      }
    }
    require_signature(transfer->signature);
    transfer->parties[party].stream = stream;
    const auto matched = [](const Transfer::Party& p) { return p.remote || p.stream != nullptr; };
    if (std::ranges::all_of(transfer->parties, matched)) clique.unmatched.erase(key);
  }

  void start() const {
    Transfer::Party& own = transfer->parties[party];
    own.started = true;
    if (in_bytes != 0) {
      touch_global(Use::read, call.in, in_bytes);
      own.data.assign(static_cast<const char*>(call.in), in_bytes);
    }
    for (const Transfer::Party& peer : transfer->parties) {
      if (peer.remote)
        send_message(transfer->subject, own.rank, peer.rank, signature() + '\n' + own.data);
    }
  }

  void receive_messages() const {
    for (Transfer::Party& peer : transfer->parties) {
      if (!peer.remote || peer.started) continue;
      const auto text =
          receive_message(transfer->subject, peer.rank, transfer->parties[party].rank);
      if (!text) continue;
      const size_t newline = text->find('\n');
      require_signature(text->substr(0, newline));
      peer.data = text->substr(newline + 1);
      peer.started = true;
    }
  }

  void end() const {
    if (out_bytes == 0) return;
    touch_global(Use::write, call.out, out_bytes);
    if (is(CallKind::all_reduce) || is(CallKind::reduce_scatter)) {
      return with_type(call.type, [&]<class T>(T) { reduce(static_cast<T*>(call.out)); });
    }
    auto* out = static_cast<char*>(call.out);
    for (const Transfer::Party& from : transfer->parties)
      out = std::ranges::copy(from.data, out).out;
  }

  /// As in a ring, the rank at which a sum starts depends on the element, and on nothing that
  /// varies between ranks or between runs with one seed.
  template <class T>
  void reduce(T* out) const {
    const size_t ranks = transfer->parties.size();
    const size_t first = is(CallKind::reduce_scatter) ? party * call.count : 0;
    const uint64_t rotation = seed() + first;
    for (size_t i = 0; i < call.count; ++i) {
      for (size_t step = 0; step < ranks; ++step) {
        const char* data = transfer->parties[(rotation + i + step) % ranks].data.data();
        T value;
        std::memcpy(&value, data + ((first + i) * sizeof(T)), sizeof(T));
        out[i] = step == 0 ? value : combine(call.reduction, out[i], value);
      }
    }
  }

  Call call;
  size_t block = 0, in_bytes, out_bytes;
  int gpu, party;
  std::shared_ptr<Transfer> transfer;
};

void reject_overlaps(const std::vector<Part>& parts) {
  for (const Part& a : parts) {
    for (const Part& b : parts) {
      const bool on_input = overlap(a.call.out, a.out_bytes, b.call.in, b.in_bytes);
      const bool on_output = overlap(a.call.out, a.out_bytes, b.call.out, b.out_bytes);
      require(&a == &b ? !on_input || a.in_place() : !on_input && !on_output,
              "NCCL's buffers overlap, and not in its in-place form");
    }
  }
}

std::vector<const Transfer::Party*> absentees(const std::vector<Part>& parts) {
  std::vector<const Transfer::Party*> absent;
  for (const Part& part : parts) {
    part.receive_messages();
    for (const Transfer::Party& party : part.transfer->parties) {
      if (!party.started) absent.push_back(&party);
    }
  }
  return absent;
}

}  // namespace

std::deque<ncclComm>& communicators() {
  static std::deque<ncclComm> all;
  return all;
}

bool collectives_in_use() {
  return std::ranges::any_of(communicators(), [](const ncclComm& c) { return c.used && !c.ended; });
}

int64_t communicator_bytes(int gpu) {
  // As users have measured them on one node, in NVIDIA/nccl#964 and #1685.
  constexpr int64_t kCommunicatorBytes = 688'000'000, kPeerBytes = 3'300'000'000 / 7;
  int64_t bytes = 0;
  for (const ncclComm& c : communicators()) {
    if (c.gpu == gpu && !c.ended) bytes += kCommunicatorBytes + (std::ssize(c.peers) * kPeerBytes);
  }
  return bytes;
}

bool transfers_pending() { return pending_groups > 0; }

void enqueue_calls(ncclComm_t communicator, const std::vector<Call>& calls, cudaStream_t stream) {
  std::vector<Part> parts;
  parts.reserve(calls.size());
  for (const Call& call : calls)
    parts.emplace_back(*communicator, call).match(*communicator, stream);
  reject_overlaps(parts);
  const std::string name = parts.front().signature();
  const auto launch = std::make_shared<KernelLaunch>(KernelLaunch{name, communicator, stream});
  std::shared_ptr<const KernelLaunch> previous;
  if (communicator->implicit_order) {
    std::vector<std::shared_ptr<Meeting>> meetings(parts.size());
    std::ranges::transform(parts, meetings.begin(),
                           [](const Part& part) { return part.transfer->meeting; });
    previous = order_launch(launch, std::move(meetings));
  }
  // Other processes' orders are out of sight, so here kernels do run one at a time, as NCCL's may.
  const bool serial = std::ssize(communicator->clique->ranks) < communicator->clique->size;
  const auto may_start = [=] {
    return previous == nullptr || (serial ? previous->ended : previous->started);
  };
  const auto start = [=] {
    launch->started = true;
    if (communicator->ended) return;
    require_order(communicator);
    for (const Part& part : parts) part.start();
  };
  const auto end = [=] {
    --pending_groups;
    launch->ended = true;
    if (communicator->ended) return;
    require_order(communicator);
    for (const Part& part : parts) part.end();
  };
  const auto ready = [=] {
    return communicator->ended || (!settings().links_down && absentees(parts).empty());
  };
  const auto awaited = [=] {
    std::vector<cudaStream_t> streams;
    for (const Transfer::Party* party : absentees(parts)) {
      if (party->stream != nullptr && !party->stream->queue.empty())
        streams.push_back(party->stream);
    }
    return streams;
  };
  ++pending_groups;
  enqueue(stream, {.name = name, .run = start, .ready = may_start, .awaited = [=] {
                     return std::vector{previous->stream};
                   }});
  enqueue(stream, {.name = name, .run = end, .ready = ready, .awaited = awaited});
}

}  // namespace meshc::emulator
