#include "tests/emulator/threads.h"

#include <boost/context/fiber.hpp>
#include <boost/context/protected_fixedsize_stack.hpp>
#include <cstring>
#include <map>
#include <numeric>
#include <utility>
#include <vector>

#include "tests/emulator/machine.h"
#include "tests/emulator/memory.h"
#include "tests/emulator/order.h"
#include "tests/emulator/streams.h"

namespace meshc::emulator {
namespace {

namespace context = boost::context;

/// In the place of a shuffle's source lane.
constexpr int kBallot = -1;

/// Reuses stacks, so that a kernel without barriers runs all its threads on one.
struct StackPool {
  static inline std::vector<context::stack_context> spare;

  static context::stack_context allocate() {
    if (spare.empty()) return context::protected_fixedsize_stack(128 << 10).allocate();
    const context::stack_context stack = spare.back();
    spare.pop_back();
    return stack;
  }
  static void deallocate(context::stack_context& stack) { spare.push_back(stack); }
};

/// A lane's part in a shuffle, a ballot, or an instruction of the whole warp.
struct Exchange {
  uint32_t mask, value;
  int source, line;
  WarpInstruction instruction;
  void* operands;
};

/// `from` is null for zeros.
struct PendingCopy {
  void* to;
  const void* from;
  size_t bytes;
};

struct Thread {
  context::fiber fiber, scheduler;
  Exchange exchange;
  uint32_t received;
  std::vector<PendingCopy> copies;
};

void require_capability_80() {
  require(settings().capability >= 80, "a kernel uses an instruction that needs sm_80");
}

/// The most that a block can opt in to.
size_t shared_capacity() {
  const int capability = settings().capability;
  if (capability < 80) return 64 << 10;
  if (capability == 80 || capability == 87) return 163 << 10;
  return capability >= 90 && capability < 120 ? kMostSharedBytes : 99 << 10;
}

/// By GPU and kernel.
std::map<std::pair<int, const void*>, size_t> shared_limits;

uint64_t volume(dim3 size) { return uint64_t{size.x} * size.y * size.z; }

uint3 unflatten(uint64_t index, dim3 size) {
  return {static_cast<unsigned>(index % size.x), static_cast<unsigned>(index / size.x % size.y),
          static_cast<unsigned>(index / size.x / size.y)};
}

template <class T>
T take_any(std::vector<T>& items) {
  std::swap(items[choose(items.size())], items.back());
  const T item = items.back();
  items.pop_back();
  return item;
}

class Block {
 public:
  explicit Block(const Kernel& kernel)
      : kernel_(kernel),
        threads_(volume(kernel.threads)),
        arrived_((threads_.size() + kWarp - 1) / kWarp) {}

  void run(uint64_t index) {
    index_ = unflatten(index, kernel_.blocks);
    actor.start_block();
    wake_all();
    size_t exited = 0;
    while (!ready_.empty()) {
      actor.thread = take_any(ready_);
      Thread& thread = threads_[actor.thread];
      if (!thread.fiber) thread.fiber = start(thread);
      thread.fiber = std::move(thread.fiber).resume();
      if (thread.fiber) continue;
      require(thread.copies.empty(), "a thread ends without waiting for its asynchronous copies");
      ++exited;
    }
    require(exited == threads_.size(),
            "threads wait at a barrier or a shuffle that others of their block never reach");
  }

  Position position() const {
    return {unflatten(actor.thread, kernel_.threads), index_, kernel_.threads, kernel_.blocks};
  }

  void barrier(int line) {
    const PrivateMemory* own = std::exchange(in_kernel, nullptr);
    require(waiting_ == 0 || line == barrier_line_, "a block's threads wait at different barriers");
    barrier_line_ = line;
    if (++waiting_ == threads_.size()) {
      waiting_ = 0;
      actor.pass_barrier();
      wake_all();
    }
    suspend();
    in_kernel = own;
  }

  uint32_t exchange(Exchange own_part) {
    const PrivateMemory* own = std::exchange(in_kernel, nullptr);
    require(names(own_part.mask, lane()), "a lane is missing from its own mask");
    require(own_part.source == kBallot || names(own_part.mask, own_part.source),
            "a shuffle reads a lane that takes no part in it");
    Thread& thread = threads_[actor.thread];
    thread.exchange = own_part;
    uint32_t& arrived = arrived_[actor.thread / kWarp];
    arrived |= 1U << lane();
    if ((arrived & own_part.mask) == own_part.mask) {
      arrived &= ~own_part.mask;
      deliver(actor.thread - lane(), own_part);
    }
    suspend();
    in_kernel = own;
    return thread.received;
  }

  std::vector<PendingCopy>& copies() { return threads_[actor.thread].copies; }

 private:
  static bool names(uint32_t mask, int lane) { return (mask >> lane & 1) != 0; }

  context::fiber start(Thread& thread) {
    return {std::allocator_arg, StackPool{}, [this, &thread](context::fiber&& scheduler) {
              thread.scheduler = std::move(scheduler);
              const PrivateMemory own{__builtin_frame_address(0), kernel_.parameters.data,
                                      kernel_.parameters.size};
              const auto run = kernel_.run;
              in_kernel = &own;
              run(own.parameters);
              in_kernel = nullptr;
              return std::move(thread.scheduler);
            }};
  }

  void suspend() {
    Thread& thread = threads_[actor.thread];
    thread.scheduler = std::move(thread.scheduler).resume();
  }

  void wake_all() {
    ready_.resize(threads_.size());
    std::iota(ready_.begin(), ready_.end(), 0);
  }

  void deliver(uint32_t first, Exchange last) {
    Thread* warp = &threads_[first];
    uint32_t votes = 0;
    void* operands[kWarp];
    for (int lane = 0; lane < kWarp; ++lane) {
      if (!names(last.mask, lane)) continue;
      const Exchange& part = warp[lane].exchange;
      require(
          part.mask == last.mask && part.line == last.line && part.instruction == last.instruction,
          "the lanes of a mask execute different instructions");
      votes |= (part.value & 1) << lane;
      operands[lane] = part.operands;
    }
    if (last.instruction != nullptr) {
      require_capability_80();
      last.instruction(operands);
    }
    for (int lane = 0; lane < kWarp; ++lane) {
      if (!names(last.mask, lane)) continue;
      const int source = warp[lane].exchange.source;
      warp[lane].received = source == kBallot ? votes : warp[source].exchange.value;
      ready_.push_back(first + lane);
    }
  }

  const Kernel& kernel_;
  uint3 index_{};
  std::vector<Thread> threads_;
  std::vector<uint32_t> ready_;
  /// For each warp, the lanes that wait in an exchange.
  std::vector<uint32_t> arrived_;
  size_t waiting_ = 0;
  int barrier_line_ = 0;
};

Block* running_block = nullptr;

void run_blocks(const Kernel& kernel) {
  std::vector<uint64_t> pending(volume(kernel.blocks));
  std::iota(pending.begin(), pending.end(), 0);
  Block block(kernel);
  running_block = &block;
  dynamic_shared_bytes = kernel.shared_bytes;
  while (!pending.empty()) block.run(take_any(pending));
  running_block = nullptr;
}

}  // namespace

void allow_shared(const void* function, size_t bytes) {
  const auto lock = lock_machine();
  require(bytes <= shared_capacity(), "a kernel asks for more shared memory than the GPU has");
  shared_limits[{current_gpu(), function}] = bytes;
}

void launch(Kernel kernel, std::initializer_list<Bytes> arguments, cudaStream_t stream) {
  const auto lock = lock_machine();
  require_stream(stream);
  const dim3 blocks = kernel.blocks;
  const dim3 threads = kernel.threads;
  require(volume(blocks) > 0 && volume(threads) > 0, "a launch is empty");
  require(blocks.x < 1U << 31 && blocks.y <= 65535 && blocks.z <= 65535,
          "a launch has too many blocks");
  require(volume(threads) <= 1024 && threads.z <= 64, "a launch has too many threads in a block");
  require(kernel.parameters.size <= 32764, "a launch has too many bytes of parameters");
  const auto limit = shared_limits.find({current_gpu(), kernel.function});
  require(kernel.shared_bytes <= (limit == shared_limits.end() ? 48 << 10 : limit->second),
          "a launch has more shared memory than its kernel was allowed");
  const std::shared_ptr<std::byte[]> copy(new std::byte[kernel.parameters.size]);
  kernel.parameters.data = std::memcpy(copy.get(), kernel.parameters.data, kernel.parameters.size);
  std::string bytes;
  const auto append = [&](Bytes part) {
    bytes.append(static_cast<const char*>(part.data), part.size);
  };
  append({static_cast<const void*>(&kernel.function), sizeof(kernel.function)});
  append({&blocks, sizeof(blocks)});
  append({&threads, sizeof(threads)});
  std::ranges::for_each(arguments, append);
  enqueue(stream, {.name = "a kernel",
                   .run = [kernel, copy] { run_blocks(kernel); },
                   .arguments = std::move(bytes)});
}

Position position() {
  const PrivateMemory* own = std::exchange(in_kernel, nullptr);
  const Position position = running_block->position();
  in_kernel = own;
  return position;
}

int lane() { return static_cast<int>(actor.thread % kWarp); }

void barrier(int line) { running_block->barrier(line); }

uint32_t shuffle(uint32_t mask, uint32_t value, int source, int line) {
  return running_block->exchange({mask, value, source, line});
}

uint32_t ballot(uint32_t mask, bool vote, int line) {
  return running_block->exchange({mask, vote ? 1U : 0U, kBallot, line});
}

void execute_as_warp(WarpInstruction instruction, void* operands, int line) {
  running_block->exchange({~0U, 0, kBallot, line, instruction, operands});
}

void copy_async(void* to, const void* from, size_t bytes, bool present) {
  const PrivateMemory* own = std::exchange(in_kernel, nullptr);
  const void* code = __builtin_return_address(0);
  require_capability_80();
  require(is_shared(to), "an asynchronous copy writes outside shared memory");
  require((reinterpret_cast<uintptr_t>(to) | reinterpret_cast<uintptr_t>(from)) % bytes == 0,
          "an asynchronous copy has a misaligned address");
  if (present) touch_global(Use::read, from, bytes, code);
  begin_shared_copy(to, bytes, code);
  running_block->copies().push_back({to, present ? from : nullptr, bytes});
  in_kernel = own;
}

void wait_for_copies() {
  const PrivateMemory* own = std::exchange(in_kernel, nullptr);
  for (const auto& [to, from, bytes] : running_block->copies()) {
    end_shared_copy(to, bytes);
    from != nullptr ? std::memcpy(to, from, bytes) : std::memset(to, 0, bytes);
  }
  running_block->copies().clear();
  in_kernel = own;
}

}  // namespace meshc::emulator
