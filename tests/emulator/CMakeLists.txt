if(NOT TARGET meshc_runtime_cuda)
  return()
endif()
find_package(Boost REQUIRED COMPONENTS context)

# Linked in the place of the CUDA runtime, cuBLASLt and NCCL.
add_library(meshc_emulator OBJECT
  cublas_lt.cc
  cuda_runtime.cc
  events.cc
  graphs.cc
  instrumentation.cc
  machine.cc
  mail.cc
  memory.cc
  nccl.cc
  streams.cc
  tensor_cores.cc
  threads.cc
  transfers.cc)
target_link_libraries(meshc_emulator PUBLIC meshc_runtime_cuda Boost::context)
target_include_directories(meshc_emulator BEFORE INTERFACE include)
target_link_options(meshc_emulator INTERFACE -fsanitize=undefined)
meshc_unity(meshc_emulator)

# For sources that hold device code.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS device_flags.txt)
file(STRINGS device_flags.txt device_flags)

add_subdirectory(tests)
add_subdirectory(../kernels/cuda kernels)
