// NCCL, which is loaded at its first use, so that a job with nothing for it to carry needs none.
#pragma once

#include <nccl.h>

#include <string>

namespace meshc::runtime::cuda {

/// Returns the library's handle. Throws if it is missing or too old.
void* load_nccl();
/// Throws if `library` lacks it.
void* nccl_symbol(void* library, const char* name);

/// `AllReduce` is ncclAllReduce, and so on.
struct Nccl {
  void* library = load_nccl();

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a name.
#define MESHC_NCCL_FUNCTION(name) \
  decltype(&nccl##name) name =    \
      reinterpret_cast<decltype(&nccl##name)>(nccl_symbol(library, "nccl" #name))
  // NOLINTEND(bugprone-macro-parentheses)
  MESHC_NCCL_FUNCTION(GetErrorString);
  MESHC_NCCL_FUNCTION(GetUniqueId);
  MESHC_NCCL_FUNCTION(CommInitRankConfig);
  MESHC_NCCL_FUNCTION(CommGetAsyncError);
  MESHC_NCCL_FUNCTION(CommCount);
  MESHC_NCCL_FUNCTION(CommFinalize);
  MESHC_NCCL_FUNCTION(CommDestroy);
  MESHC_NCCL_FUNCTION(CommAbort);
  MESHC_NCCL_FUNCTION(GroupStart);
  MESHC_NCCL_FUNCTION(GroupEnd);
  MESHC_NCCL_FUNCTION(AllReduce);
  MESHC_NCCL_FUNCTION(AllGather);
  MESHC_NCCL_FUNCTION(ReduceScatter);
  MESHC_NCCL_FUNCTION(Send);
  MESHC_NCCL_FUNCTION(Recv);
#undef MESHC_NCCL_FUNCTION
};

const Nccl& nccl();
/// Such as "2.28.9".
std::string nccl_version();

/// With this variable on, NCCL starts a GPU's kernels in the order of the calls, whatever their
/// communicators and streams, and they may then run side by side.
inline constexpr const char* kImplicitLaunchOrder = "NCCL_LAUNCH_ORDER_IMPLICIT";
bool nccl_orders_launches();

}  // namespace meshc::runtime::cuda
