// libnccl.so.2, for non-blocking communicators. At random, a call returns ncclInProgress with
// nothing queued, and takes effect during a later ncclCommGetAsyncError.
#include <nccl.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <random>
#include <string_view>
#include <thread>

#include "tests/emulator/graphs.h"
#include "tests/emulator/machine.h"
#include "tests/emulator/messages.h"
#include "tests/emulator/streams.h"
#include "tests/emulator/transfers.h"

using namespace meshc::emulator;

namespace {

std::map<std::string, std::shared_ptr<Clique>> cliques_by_id;
constexpr const char* kIdPrefix = "nccl";

struct Group {
  int depth = 0;
  ncclComm_t communicator = nullptr;
  cudaStream_t stream = nullptr;
  std::vector<Call> calls;
};
thread_local Group group;

void require_live(ncclComm_t communicator) {
  require(communicator != nullptr && !communicator->ended,
          "a communicator is null, aborted or destroyed");
}

void require_ready(ncclComm_t communicator) {
  require_live(communicator);
  require(communicator->initialized && !communicator->deferred,
          "a communicator is used while its last call is in progress");
}

ncclResult_t close_group() {
  if (group.calls.empty()) return ncclSuccess;
  const Group closed = std::exchange(group, {});
  closed.communicator->used = true;
  const auto enqueue = [closed] {
    submit(closed.stream, [closed, share = closed.communicator->in_graphs](cudaStream_t lane) {
      enqueue_calls(closed.communicator, closed.calls, lane);
    });
  };
  if (choose(2) == 0) {
    closed.communicator->deferred = enqueue;
    return ncclInProgress;
  }
  enqueue();
  return ncclSuccess;
}

/// Whether all ranks have joined. Those of one process join within one group.
bool has_everyone(ncclComm& communicator) {
  const Clique& clique = *communicator.clique;
  if (std::ssize(clique.ranks) == clique.size) return true;
  require(clique.ranks.size() == 1, "several ranks in each of several processes are not emulated");
  const char* host = std::getenv("NCCL_HOSTID");
  const std::string size = std::to_string(clique.size) + ' ';
  const std::string greeting =
      size + std::to_string(visible_gpus()[communicator.gpu]) + ' ' + (host == nullptr ? "" : host);
  if (!communicator.unheard) {
    communicator.unheard.emplace();
    for (int peer = 0; peer < clique.size; ++peer) {
      if (peer == communicator.rank) continue;
      send_message(clique.name, communicator.rank, peer, greeting);
      communicator.unheard->insert(peer);
    }
  }
  std::erase_if(*communicator.unheard, [&](int peer) {
    const auto answer = receive_message(clique.name, peer, communicator.rank);
    require(!answer || answer->starts_with(size), "a communicator's ranks disagree about its size");
    require(answer != greeting, "two ranks of a communicator share a GPU");
    return answer.has_value();
  });
  return communicator.unheard->empty();
}

bool in_graphs(ncclComm_t communicator) { return communicator->in_graphs.use_count() > 1; }

ncclResult_t issue(Call call, ncclComm_t communicator, cudaStream_t stream) {
  const auto lock = lock_machine();
  require_ready(communicator);
  require_stream(stream);
  require(stream->gpu == communicator->gpu, "a communicator is given another GPU's stream");
  require(call.peer >= 0 && call.peer < communicator->clique->size, "a peer is out of range");
  require(call.reduction == ncclSum || call.reduction == ncclMax || call.reduction == ncclMin,
          "an NCCL reduction is not emulated");
  require(group.calls.empty() || (group.communicator == communicator && group.stream == stream),
          "groups of several communicators or streams are not emulated");
  const auto races = [&](const ncclComm& other) {
    return other.gpu == communicator->gpu && !other.ended && other.deferred;
  };
  require(!communicator->implicit_order || std::ranges::none_of(communicators(), races),
          "a call is made while another communicator's is in progress, so their order is open");
  require(!communicator->finalized, "a communicator is used after ncclCommFinalize");
  const bool is_direct = call.kind == CallKind::send || call.kind == CallKind::receive;
  if (is_direct && call.peer != communicator->rank) communicator->peers.insert(call.peer);
  call.captured = stream->capture != nullptr;
  group.communicator = communicator;
  group.stream = stream;
  group.calls.push_back(call);
  return group.depth == 0 ? close_group() : ncclSuccess;
}

}  // namespace

const char* ncclGetErrorString(ncclResult_t result) {
  thread_local char text[32];
  std::snprintf(text, sizeof(text), "ncclResult_t %d", result);
  return text;
}

ncclResult_t ncclGetVersion(int* version) {
  *version = settings().nccl_version;
  return ncclSuccess;
}

ncclResult_t ncclGetUniqueId(ncclUniqueId* uniqueId) {
  std::random_device random;
  *uniqueId = {};
  std::snprintf(uniqueId->internal, sizeof(*uniqueId), "%s%08x%08x%08x", kIdPrefix, random(),
                random(), random());
  return ncclSuccess;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* comm, int nranks, ncclUniqueId commId, int rank,
                                    ncclConfig_t* config) {
  const auto lock = lock_machine();
  if (settings().confined) return ncclUnhandledCudaError;
  require(config->size == sizeof(*config), "a config did not start as NCCL_CONFIG_INITIALIZER");
  require(config->blocking == 0, "blocking communicators are not emulated");
  const std::string id(commId.internal, strnlen(commId.internal, sizeof(commId)));
  require(id.starts_with(kIdPrefix), "an id did not come from ncclGetUniqueId");
  std::shared_ptr<Clique>& clique = cliques_by_id[id];
  if (clique == nullptr) clique = std::make_shared<Clique>(Clique{.name = id, .size = nranks});
  require(nranks == clique->size && rank >= 0 && rank < nranks && clique->ranks.insert(rank).second,
          "a communicator's ranks disagree about its size or their numbers");
  require(clique->gpus.insert(current_gpu()).second, "two ranks of a communicator share a GPU");
  const char* loading = std::getenv("CUDA_MODULE_LOADING");
  require(clique->gpus.size() == 1 || (loading != nullptr && std::string_view(loading) == "EAGER"),
          "loading kernels lazily can deadlock the GPUs of one process");
  const char* order = std::getenv("NCCL_LAUNCH_ORDER_IMPLICIT");
  const bool implicit_order = order != nullptr && std::strtoll(order, nullptr, 0) != 0;
  *comm = &communicators().emplace_back(ncclComm{clique, rank, current_gpu(), implicit_order});
  return ncclInProgress;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t* asyncError) {
  const auto lock = lock_machine();
  require_live(comm);
  if (choose(2) == 0) {
    comm->initialized = has_everyone(*comm);
    if (comm->deferred) std::exchange(comm->deferred, nullptr)();
  }
  *asyncError = comm->initialized && !comm->deferred ? ncclSuccess : ncclInProgress;
  if (settings().links_down && comm->used) *asyncError = ncclRemoteError;
  return ncclSuccess;
}

/// Like NCCL's, it returns only once no graph holds the communicator.
ncclResult_t ncclCommAbort(ncclComm_t comm) {
  auto lock = lock_machine();
  require_live(comm);
  comm->ended = true;
  while (in_graphs(comm)) {
    lock.unlock();
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
    lock.lock();
  }
  return ncclSuccess;
}

ncclResult_t ncclCommFinalize(ncclComm_t comm) {
  const auto lock = lock_machine();
  require_ready(comm);
  require(!in_graphs(comm), "ending a communicator hangs while a graph holds it");
  require(!transfers_pending(), "ending a communicator while a collective is pending");
  comm->finalized = true;
  comm->deferred = [] {};
  return ncclInProgress;
}

ncclResult_t ncclCommDestroy(ncclComm_t comm) {
  const auto lock = lock_machine();
  require_ready(comm);
  require(comm->finalized, "a non-blocking communicator is destroyed before ncclCommFinalize");
  comm->ended = true;
  return ncclSuccess;
}

ncclResult_t ncclCommCount(ncclComm_t comm, int* count) {
  const auto lock = lock_machine();
  require_ready(comm);
  *count = comm->clique->size;
  return ncclSuccess;
}

ncclResult_t ncclGroupStart() {
  ++group.depth;
  return ncclSuccess;
}

ncclResult_t ncclGroupEnd() {
  const auto lock = lock_machine();
  require(group.depth > 0, "ncclGroupEnd has no ncclGroupStart");
  return --group.depth == 0 ? close_group() : ncclSuccess;
}

ncclResult_t ncclAllReduce(const void* sendbuff, void* recvbuff, size_t count,
                           ncclDataType_t datatype, ncclRedOp_t op, ncclComm_t comm,
                           cudaStream_t stream) {
  return issue({CallKind::all_reduce, sendbuff, recvbuff, count, datatype, op}, comm, stream);
}

ncclResult_t ncclAllGather(const void* sendbuff, void* recvbuff, size_t sendcount,
                           ncclDataType_t datatype, ncclComm_t comm, cudaStream_t stream) {
  return issue({CallKind::all_gather, sendbuff, recvbuff, sendcount, datatype}, comm, stream);
}

ncclResult_t ncclReduceScatter(const void* sendbuff, void* recvbuff, size_t recvcount,
                               ncclDataType_t datatype, ncclRedOp_t op, ncclComm_t comm,
                               cudaStream_t stream) {
  return issue({CallKind::reduce_scatter, sendbuff, recvbuff, recvcount, datatype, op}, comm,
               stream);
}

ncclResult_t ncclSend(const void* sendbuff, size_t count, ncclDataType_t datatype, int peer,
                      ncclComm_t comm, cudaStream_t stream) {
  return issue({CallKind::send, sendbuff, nullptr, count, datatype, ncclSum, peer}, comm, stream);
}

ncclResult_t ncclRecv(void* recvbuff, size_t count, ncclDataType_t datatype, int peer,
                      ncclComm_t comm, cudaStream_t stream) {
  return issue({CallKind::receive, nullptr, recvbuff, count, datatype, ncclSum, peer}, comm,
               stream);
}
