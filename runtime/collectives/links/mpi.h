// All use of MPI. Only `mpi_flavor` and `mpi_version` may be called if it was left out.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "runtime/collectives/link.h"

namespace meshc::runtime {

/// A library starts only under launchers that speak its protocol.
enum class MpiFlavor : uint8_t { absent, open_mpi, mpich };

MpiFlavor mpi_flavor();
std::string mpi_version();

/// Throws unless MPI agrees with the launcher on rank and size.
void start_mpi(int rank, int size);
/// Returns rank 0's `text`.
std::string broadcast_over_mpi(const std::string& text);
void stop_mpi();

/// `may_spin`: the process has a core to itself.
std::unique_ptr<Link> mpi_link(bool may_spin);

}  // namespace meshc::runtime
