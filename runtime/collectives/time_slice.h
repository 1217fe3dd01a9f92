// Lets a thread that moves messages share a core with one that computes.
#pragma once

namespace meshc::runtime {

/// Asks for the shortest time slices for the calling thread, which from Linux 6.12 on then runs as
/// soon as it wakes, and not milliseconds later. Its share of the core stays the same.
void shorten_time_slice();

}  // namespace meshc::runtime
