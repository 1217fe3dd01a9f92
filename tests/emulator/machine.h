// The machine that the emulator pretends to be, and what all its parts share.
#pragma once

#include <cuda_runtime_api.h>
#include <nccl.h>

#include <cstdint>
#include <mutex>
#include <string>
#include <vector>

namespace meshc::emulator {

/// How cuBLASLt's heuristic answers; all but the first are ways of finding nothing.
enum class Heuristic : uint8_t { found, empty, not_supported, failed_result };

/// A wrong one gives logsumexps to the base 2.
enum class CudnnState : uint8_t { sound, absent, wrong };

/// Tests change these between runs.
struct Settings {
  int driver_version = CUDART_VERSION;
  int nccl_version = NCCL_VERSION_CODE;
  int gpus = 256;
  int capability = 90;
  int64_t memory_bytes = int64_t{80} << 30;
  Heuristic heuristic = Heuristic::found;
  /// Otherwise the heuristic finds nothing for any product that has one.
  bool epilogues = true;
  CudnnState cudnn = CudnnState::sound;
  /// Transfers never end, and NCCL reports that asynchronously.
  bool links_down = false;
  /// A cgroup keeps each process from the others' GPUs, so NCCL cannot connect them.
  bool confined = false;
};

Settings& settings();

/// Held by every emulated call. Queued work runs inside those calls, on whichever thread made them.
[[nodiscard]] std::unique_lock<std::mutex> lock_machine();

/// The calling thread's GPU.
int& current_gpu();

/// The host's numbers for the GPUs that this process sees: MESHC_EMULATOR_GPUS, such as "2,3", or
/// all.
std::vector<int> visible_gpus();

/// MESHC_EMULATOR_SEED, or 0.
uint64_t seed();

/// A seeded choice below `count`, wherever CUDA or NCCL leave the order open.
uint32_t choose(uint32_t count);

/// Ends the process, so that the program under test cannot swallow the report.
[[noreturn]] void fault(const std::string& message);

inline void require(bool condition, const char* message) {
  if (!condition) fault(message);
}

}  // namespace meshc::emulator
