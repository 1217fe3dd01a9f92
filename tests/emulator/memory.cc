#include "tests/emulator/memory.h"

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <map>
#include <memory>
#include <sstream>
#include <string>

#include "tests/emulator/machine.h"
#include "tests/emulator/order.h"

// NOLINTBEGIN(bugprone-reserved-identifier): the linker defines them.
extern "C" const char __executable_start[], __data_start[], __bss_start[], _end[];
// NOLINTEND(bugprone-reserved-identifier)

namespace meshc::emulator {
namespace {

constexpr size_t kWord = 4;
constexpr size_t kAlignment = 256;

/// Beside the last read, it keeps one that no later read is certain to follow.
struct History {
  Access write, read, rival_read;
};

struct Free {
  void operator()(void* memory) const { std::free(memory); }
};

uintptr_t number(const void* address) { return reinterpret_cast<uintptr_t>(address); }

struct Region {
  /// The histories of untouched pages cost nothing, since calloc maps them lazily.
  Region(int gpu, const void* start, size_t bytes)
      : gpu(gpu),
        start(number(start) / kWord * kWord),
        end(number(start) + bytes),
        histories(static_cast<History*>(std::calloc((bytes / kWord) + 2, sizeof(History)))) {
    require(histories != nullptr, "the host is out of memory");
  }

  bool holds(uintptr_t address, size_t bytes) const {
    return address >= start && address <= end && bytes <= end - address;
  }

  int gpu;
  uintptr_t start, end;
  std::unique_ptr<History[], Free> histories;
};

std::map<uintptr_t, Region> allocations;
const Region* last_found = nullptr;

const Region* find(const void* address, size_t bytes) {
  if (last_found != nullptr && last_found->holds(number(address), bytes)) return last_found;
  auto after = allocations.upper_bound(number(address));
  if (after == allocations.begin()) return nullptr;
  last_found = &(--after)->second;
  return last_found->holds(number(address), bytes) ? last_found : nullptr;
}

struct Touch {
  Use use;
  const void* address;
  size_t bytes;
  const void* code;

  [[noreturn]] void report(const char* problem) const {
    std::ostringstream text;
    text << actor.operation << " on GPU " << actor.gpu
         << (use == Use::read ? " reads " : " writes ") << bytes << " bytes ";
    if (const Region* region = find(address, 1)) {
      text << "at offset " << number(address) - region->start << " of an allocation ";
    }
    text << problem;
    if (code != nullptr) {
      text << "\n  to see where: addr2line -fiC -e " << program_invocation_name << " 0x" << std::hex
           << number(code) - number(__executable_start) - 1;
    }
    fault(text.str());
  }

  void check(Access earlier, Access now) const {
    if ((earlier.bytes & now.bytes) == 0 || actor.follows(earlier)) return;
    if (earlier.epoch >= actor.block_start)
      report("in a race between threads; a barrier is missing");
    if (earlier.epoch >= actor.operation_start) report("in a race between blocks");
    report("in a race between streams; a wait for an event is missing");
  }

  void record(History& history, Access now) const {
    check(history.write, now);
    if (use == Use::write) {
      check(history.read, now);
      check(history.rival_read, now);
      history.write = now;
    } else {
      if (!actor.follows(history.read) && actor.follows(history.rival_read)) {
        history.rival_read = history.read;
      }
      history.read = now;
    }
  }

  template <class Visit>
  void for_each_word(const Region& region, Visit visit) const {
    const size_t end = number(address) - region.start + bytes;
    for (size_t at = end - bytes; at < end;) {
      const size_t count = std::min(kWord - (at % kWord), end - at);
      visit(region.histories[at / kWord], actor.access(((1U << count) - 1) << (at % kWord)));
      at += count;
    }
  }
};

/// In the place of the epoch of a write that has not arrived.
constexpr uint64_t kInFlight = (uint64_t{1} << kEpochBits) - 1;

const Region& statics() {
  static const Region region(0, __bss_start, number(_end) - number(__bss_start));
  return region;
}

}  // namespace

void* allocate(int gpu, size_t bytes) {
  // The unused end keeps an overrun from landing in the next allocation.
  void* memory = std::aligned_alloc(kAlignment, ((bytes / kAlignment) + 2) * kAlignment);
  require(memory != nullptr, "the host is out of memory");
  std::memset(memory, 0xff, bytes);
  allocations.try_emplace(number(memory), gpu, memory, bytes);
  return memory;
}

void release(void* memory) {
  require(allocations.erase(number(memory)) == 1, "freeing memory that is not allocated");
  last_found = nullptr;
  std::free(memory);
}

int64_t allocated_bytes(int gpu) {
  int64_t bytes = 0;
  for (const auto& [start, region] : allocations)
    bytes += region.gpu == gpu ? region.end - start : 0;
  return bytes;
}

void require_memory(int gpu, const void* address, size_t bytes, const char* what) {
  const Region* region = find(address, bytes);
  if (region != nullptr && region->gpu == gpu) return;
  fault(std::string(what) + " is not within " +
        (gpu == kPinned ? "pinned memory" : "the memory of GPU " + std::to_string(gpu)));
}

void touch_global(Use use, const void* address, size_t bytes, const void* code) {
  const Touch touch{use, address, bytes, code};
  const Region* region = find(address, bytes);
  if (region == nullptr) touch.report("out of bounds");
  if (region->gpu != actor.gpu && region->gpu != kPinned) touch.report("on another GPU");
  touch.for_each_word(*region, [&](History& history, Access now) { touch.record(history, now); });
}

void touch_shared(Use use, const void* address, size_t bytes, const void* code) {
  const Touch touch{use, address, bytes, code};
  if (overlap(address, bytes, dynamic_shared + dynamic_shared_bytes,
              kMostSharedBytes - dynamic_shared_bytes)) {
    touch.report("beyond its dynamic shared memory");
  }
  touch.for_each_word(statics(), [&](History& history, Access now) {
    if (history.write.epoch == kInFlight) touch.report("that a copy is filling; a wait is missing");
    if (history.write.epoch < actor.block_start) {
      if (use == Use::read) touch.report("of unwritten shared memory; a barrier may be missing");
      history = {};
    }
    touch.record(history, now);
  });
}

void begin_shared_copy(const void* address, size_t bytes, const void* code) {
  touch_shared(Use::write, address, bytes, code);
  Touch{Use::write, address, bytes, code}.for_each_word(
      statics(), [](History& history, Access /*now*/) { history.write.epoch = kInFlight; });
}

void end_shared_copy(const void* address, size_t bytes) {
  Touch{Use::write, address, bytes, nullptr}.for_each_word(
      statics(), [](History& history, Access now) { history.write = now; });
}

bool is_shared(const void* address) {
  return number(address) >= number(__bss_start) && number(address) < number(_end);
}

bool is_constant(const void* address) {
  return number(address) >= number(__executable_start) && number(address) < number(__data_start);
}

}  // namespace meshc::emulator
