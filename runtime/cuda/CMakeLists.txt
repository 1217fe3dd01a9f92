include(nccl.cmake)
if(NOT TARGET NCCL::NCCL)
  message(WARNING "The CUDA target is left out: ${NCCL_PROBLEM}")
  return()
endif()

# Host code only. It names no CUDA library: programs link NVIDIA's, and tests link the emulator.
add_library(meshc_runtime_cuda STATIC
  communicators.cc
  gpu.cc
  gpu_collectives.cc
  host_exchanges.cc
  nccl_exchanges.cc
  node.cc
  open_gpu.cc
  preflight.cc
  products.cc
  resources.cc
  seats.cc
  status.cc
  step_graph.cc
  streams.cc
  timeline.cc)
target_include_directories(meshc_runtime_cuda SYSTEM PUBLIC
  ${CUDAToolkit_INCLUDE_DIRS} ${NCCL_INCLUDE_DIR})
target_link_libraries(meshc_runtime_cuda PUBLIC meshc_runtime PRIVATE fmt::fmt ${CMAKE_DL_LIBS})
meshc_unity(meshc_runtime_cuda)
