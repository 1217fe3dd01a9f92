// The oldest NCCL that works. nccl.cmake and tools/setup read it from here.
#pragma once

#include <nccl.h>

// Before it, NCCL can hang when several threads poll non-blocking communicators of one group.
#define MESHC_OLDEST_NCCL NCCL_VERSION(2, 27, 3)

#if NCCL_VERSION_CODE < MESHC_OLDEST_NCCL
#error "nccl.h is older than MESHC_OLDEST_NCCL"
#endif
