#include "runtime/collectives/links/mpi.h"

#ifdef MESHC_WITH_MPI
#define OMPI_SKIP_MPICXX
#define MPICH_SKIP_MPICXX
#include <mpi.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <thread>
#include <vector>

#include "runtime/base/messages.h"

namespace meshc::runtime {
namespace {

using std::chrono::microseconds;

constexpr microseconds kLongestSpin(20'000), kShortestNap(10), kLongestNap(1000);

void check(int status) {
  if (status == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  MPI_Error_string(status, text.data(), &length);
  throw LostPeer(fmt::format("MPI reports: {}", text.data()));
}

class MpiLink final : public Link {
 public:
  explicit MpiLink(bool may_spin) : may_spin_(may_spin) {}

  void send(int rank, const std::byte* data, int64_t bytes) override {
    check(MPI_Isend(data, static_cast<int>(bytes), MPI_BYTE, rank, 0, MPI_COMM_WORLD,
                    &requests_.emplace_back()));
  }
  void receive(int rank, std::byte* data, int64_t bytes) override {
    check(MPI_Irecv(data, static_cast<int>(bytes), MPI_BYTE, rank, 0, MPI_COMM_WORLD,
                    &requests_.emplace_back()));
  }

  // MPI's own wait spins for as long as it takes. These naps add at most an eighth to a long wait.
  void complete(const std::atomic<bool>& urgent) override {
    const auto start = std::chrono::steady_clock::now();
    while (!is_complete()) {
      const auto waited = duration_cast<microseconds>(std::chrono::steady_clock::now() - start);
      if (may_spin_ && urgent && waited < kLongestSpin) continue;
      std::this_thread::sleep_for(std::clamp(waited / 8, kShortestNap, kLongestNap));
    }
    requests_.clear();
  }

 private:
  bool is_complete() {
    int done = 0;
    // A test reports on the time before it moves messages along, so one would nap for nothing.
    for (int attempt = 0; attempt < 3 && done == 0; ++attempt) {
      check(MPI_Testall(static_cast<int>(requests_.size()), requests_.data(), &done,
                        MPI_STATUSES_IGNORE));
    }
    return done != 0;
  }

  bool may_spin_;
  std::vector<MPI_Request> requests_;
};

}  // namespace

MpiFlavor mpi_flavor() {
#ifdef OPEN_MPI
  return MpiFlavor::open_mpi;
#else
  return MpiFlavor::mpich;
#endif
}

std::string mpi_version() {
  std::array<char, MPI_MAX_LIBRARY_VERSION_STRING> text{};
  int length = 0;
  MPI_Get_library_version(text.data(), &length);
  const std::string version = text.data();
  return version.substr(0, version.find_first_of(",\n"));
}

void start_mpi(int rank, int size) {
  int threading = 0, mpi_rank = 0, mpi_size = 0;
  check(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &threading));
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  MPI_Comm_rank(MPI_COMM_WORLD, &mpi_rank);
  MPI_Comm_size(MPI_COMM_WORLD, &mpi_size);
  if (mpi_rank != rank || mpi_size != size) {
    fail(
        "{} sees rank {} of {}, but this is rank {} of {}; use that library's own mpirun with one "
        "rank for each device, or give --backend gloo and --rendezvous",
        mpi_version(), mpi_rank, mpi_size, rank, size);
  }
  if (threading < MPI_THREAD_SERIALIZED) {
    fail("{} was built without threads; use another MPI, or --backend gloo and --rendezvous",
         mpi_version());
  }
}

std::string broadcast_over_mpi(const std::string& text) {
  int length = static_cast<int>(text.size());
  check(MPI_Bcast(&length, 1, MPI_INT, 0, MPI_COMM_WORLD));
  std::string shared = text;
  shared.resize(length);
  check(MPI_Bcast(shared.data(), length, MPI_CHAR, 0, MPI_COMM_WORLD));
  return shared;
}

void stop_mpi() { MPI_Finalize(); }

std::unique_ptr<Link> mpi_link(bool may_spin) { return std::make_unique<MpiLink>(may_spin); }

}  // namespace meshc::runtime
#else
#include <cstdlib>

namespace meshc::runtime {

MpiFlavor mpi_flavor() { return MpiFlavor::absent; }
std::string mpi_version() { return "MPI left out"; }
void start_mpi(int /*rank*/, int /*size*/) { std::abort(); }
std::string broadcast_over_mpi(const std::string& /*text*/) { std::abort(); }
void stop_mpi() { std::abort(); }
std::unique_ptr<Link> mpi_link(bool /*may_spin*/) { std::abort(); }

}  // namespace meshc::runtime
#endif
