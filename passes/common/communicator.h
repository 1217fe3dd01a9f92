#pragma once

#include <cstdint>

namespace meshc {

/// What a GPU sets aside for each set of axes that it exchanges over. NCCL connects a
/// communicator's rings, trees and NVLS buffers whether or not they are used. The rings and trees
/// took up to 688 MB on A100s (NVIDIA/nccl#964), and NVLS adds to that.
inline constexpr int64_t kCommunicatorReserve = int64_t{1280} << 20;

}  // namespace meshc
