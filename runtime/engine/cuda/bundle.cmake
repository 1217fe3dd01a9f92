# Builds a bundle written by `meshc build --target cuda --emit bundle` into the executable `train`:
#   cmake -S . -B build && cmake --build build --parallel
cmake_minimum_required(VERSION 3.25.1)
include(arch.cmake)
project(train LANGUAGES CXX CUDA)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_STANDARD 20)

find_package(Threads REQUIRED)
find_package(CUDAToolkit REQUIRED)
include(runtime/engine/cuda/nccl.cmake)
if(NOT TARGET NCCL::NCCL)
  message(FATAL_ERROR "${NCCL_PROBLEM}")
endif()
include(runtime/launch/libraries.cmake)
set(MESHC_THIRD_PARTY ${PROJECT_SOURCE_DIR}/third_party)
include(runtime/data/plugins/plugins.cmake)
include(runtime/engine/cuda/cudnn/cudnn.cmake)

file(GLOB_RECURSE sources runtime/*.cc)
list(FILTER sources EXCLUDE REGEX "/runtime/(data/plugins|engine/cuda/cudnn|library)/[^/]*$")
# An archive, so that a program takes only the client that it calls.
add_library(runtime STATIC ${sources})
# CMake learns nvcc's flag for C++20 only in version 3.25.2.
target_compile_options(runtime PUBLIC $<$<COMPILE_LANGUAGE:CUDA>:-std=c++20>)
# Without contraction, initial weights have the same bits on every machine.
target_compile_options(runtime PRIVATE -ffp-contract=off)
set_source_files_properties(runtime/base/tensors/random.cc
  PROPERTIES COMPILE_OPTIONS "-fno-math-errno;-fno-trapping-math")
target_compile_definitions(runtime PUBLIC FMT_HEADER_ONLY)
target_include_directories(runtime PUBLIC .)
target_include_directories(runtime SYSTEM PUBLIC third_party)
target_link_libraries(runtime PUBLIC CUDA::cublasLt NCCL::NCCL Threads::Threads meshc_cluster
  ${CMAKE_DL_LIBS})

add_executable(train program.cu)
target_link_libraries(train PRIVATE runtime)
set_target_properties(train PROPERTIES BUILD_RPATH $ORIGIN)
add_dependencies(train meshc_plugins)
