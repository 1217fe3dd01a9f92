// The runtime's random numbers. Each depends on the seed, a purpose and an index alone.
#pragma once

#include <cstdint>
#include <string_view>

#include "runtime/base/program.h"

namespace meshc::runtime {

/// Keeps the uses of one seed independent of each other.
enum class Purpose : uint8_t { step, initial_values, shuffle, synthetic_data, noise, sampling };

uint64_t stream_for(uint64_t seed, Purpose purpose, std::string_view name = {});

/// Elements [first, first + count) of the endless sequence that `initializer` draws from `stream`.
void draw(const Initializer& initializer, uint64_t stream, int64_t first, int64_t count,
          float* out);

}  // namespace meshc::runtime
