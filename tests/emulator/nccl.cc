// NCCL's interface for non-blocking communicators. At random, a call returns ncclInProgress with
// nothing queued, and takes effect during a later ncclCommGetAsyncError.
#include <nccl.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <string_view>

#include "tests/emulator/machine.h"
#include "tests/emulator/streams.h"
#include "tests/emulator/transfers.h"

using namespace meshc::emulator;

namespace {

/// Never shrinks, so that use after an abort is recognized.
std::deque<ncclComm> communicators;
std::vector<std::shared_ptr<Clique>> cliques_by_id;

struct Group {
  int depth = 0;
  ncclComm_t communicator = nullptr;
  cudaStream_t stream = nullptr;
  std::vector<Call> calls;
};
thread_local Group group;

void require_live(ncclComm_t communicator) {
  require(communicator != nullptr && !communicator->aborted, "a communicator is null or aborted");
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
    enqueue_calls(closed.communicator, closed.calls, closed.stream);
  };
  if (choose(2) == 0) {
    closed.communicator->deferred = enqueue;
    return ncclInProgress;
  }
  enqueue();
  return ncclSuccess;
}

ncclResult_t issue(const Call& call, ncclComm_t communicator, cudaStream_t stream) {
  const auto lock = lock_machine();
  require_ready(communicator);
  require_stream(stream);
  require(stream->gpu == communicator->gpu, "a communicator is given another GPU's stream");
  require(call.peer >= 0 && call.peer < communicator->clique->size, "a peer is out of range");
  require(call.reduction == ncclSum || call.reduction == ncclMax || call.reduction == ncclMin,
          "an NCCL reduction is not emulated");
  require(group.calls.empty() || (group.communicator == communicator && group.stream == stream),
          "groups of several communicators or streams are not emulated");
  group.communicator = communicator;
  group.stream = stream;
  group.calls.push_back(call);
  return group.depth == 0 ? close_group() : ncclSuccess;
}

}  // namespace

bool meshc::emulator::collectives_in_use() {
  return std::ranges::any_of(communicators, [](const ncclComm& c) { return c.used && !c.aborted; });
}

const char* ncclGetErrorString(ncclResult_t result) {
  thread_local char text[32];
  std::snprintf(text, sizeof(text), "ncclResult_t %d", result);
  return text;
}

ncclResult_t ncclGetUniqueId(ncclUniqueId* uniqueId) {
  const auto lock = lock_machine();
  cliques_by_id.emplace_back();
  const size_t id = cliques_by_id.size();
  std::memcpy(uniqueId, &id, sizeof(id));
  return ncclSuccess;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* comm, int nranks, ncclUniqueId commId, int rank,
                                    ncclConfig_t* config) {
  const auto lock = lock_machine();
  const char* loading = std::getenv("CUDA_MODULE_LOADING");
  require(loading != nullptr && std::string_view(loading) == "EAGER",
          "loading kernels lazily can deadlock with NCCL");
  require(config->size == sizeof(*config), "a config did not start as NCCL_CONFIG_INITIALIZER");
  require(config->blocking == 0, "blocking communicators are not emulated");
  size_t id = 0;
  std::memcpy(&id, &commId, sizeof(id));
  require(id >= 1 && id <= cliques_by_id.size(), "an id did not come from ncclGetUniqueId");
  std::shared_ptr<Clique>& clique = cliques_by_id[id - 1];
  if (clique == nullptr) clique = std::make_shared<Clique>(Clique{.size = nranks});
  require(nranks == clique->size && rank >= 0 && rank < nranks && clique->ranks.insert(rank).second,
          "a communicator's ranks disagree about its size or their numbers");
  require(clique->gpus.insert(current_gpu()).second, "two ranks of a communicator share a GPU");
  *comm = &communicators.emplace_back(ncclComm{clique, rank, current_gpu()});
  return ncclInProgress;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t* asyncError) {
  const auto lock = lock_machine();
  require_live(comm);
  if (choose(2) == 0) {
    comm->initialized = std::ssize(comm->clique->ranks) == comm->clique->size;
    if (comm->deferred) std::exchange(comm->deferred, nullptr)();
  }
  *asyncError = comm->initialized && !comm->deferred ? ncclSuccess : ncclInProgress;
  if (settings().links_down && comm->used) *asyncError = ncclRemoteError;
  return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
  const auto lock = lock_machine();
  require_live(comm);
  comm->aborted = true;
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
