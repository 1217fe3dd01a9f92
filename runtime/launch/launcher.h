// What a launcher tells a process through its environment.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "runtime/collectives/links/mpi.h"

namespace meshc::runtime {

struct Launcher {
  std::string name;
  int rank;
  /// Zero if the launcher tells only MPI.
  int size;
  /// Whether it is certain that all ranks are on this host.
  bool one_host;
  /// The same for all ranks, and different for jobs that run at the same time.
  std::string job;
  /// The MPI libraries that it can start.
  bool starts_open_mpi, starts_mpich;

  bool starts(MpiFlavor flavor) const {
    return flavor == MpiFlavor::open_mpi ? starts_open_mpi
                                         : flavor == MpiFlavor::mpich && starts_mpich;
  }
};

/// Gives a variable's value, or null.
using Environment = std::function<const char*(const char*)>;

/// The innermost launcher, if any. Throws if its variables make no sense.
std::optional<Launcher> find_launcher(const Environment& environment);

}  // namespace meshc::runtime
