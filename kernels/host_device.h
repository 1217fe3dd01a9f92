// Marks a function that both targets run.
#pragma once

#ifdef __CUDACC__
#define MESHC_HOST_DEVICE __host__ __device__
#else
#define MESHC_HOST_DEVICE
#endif
