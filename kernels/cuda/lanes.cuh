// Neighbouring entries that a thread of a generated kernel loads or stores at once.
#pragma once

#include "kernels/cuda/launch.cuh"

namespace meshc::kernels::cuda {

/// Its alignment lets it move in accesses of up to 16 bytes.
template <class T, int Lanes>
struct alignas(sizeof(T) * Lanes < 16 ? sizeof(T) * Lanes : 16) Pack {
  T lane[Lanes];
};

template <int Lanes, class T>
__device__ Pack<T, Lanes> load(const T* from) {
  return *reinterpret_cast<const Pack<T, Lanes>*>(from);
}

template <class T, int Lanes>
__device__ void store(T* to, const Pack<T, Lanes>& pack) {
  *reinterpret_cast<Pack<T, Lanes>*>(to) = pack;
}

}  // namespace meshc::kernels::cuda
