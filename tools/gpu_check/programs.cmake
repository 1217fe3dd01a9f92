# Links each of PROGRAMS, from the folder `programs`, to the runtime of one bundle. What the toolkit
# lacks is taken from WHEELS, the folders of NVIDIA's Python packages.
cmake_minimum_required(VERSION 3.25.1)
include(bundle/arch.cmake)
project(gpu_check LANGUAGES CXX CUDA)
set(CMAKE_CXX_STANDARD 20)

find_package(CUDAToolkit REQUIRED)
find_path(CUBLAS_INCLUDE_DIR cublasLt.h
  HINTS ${CUDAToolkit_INCLUDE_DIRS} ${WHEELS} PATH_SUFFIXES include REQUIRED)
find_path(NVTX_INCLUDE_DIR nvtx3/nvToolsExt.h
  HINTS ${CUDAToolkit_INCLUDE_DIRS} ${WHEELS} PATH_SUFFIXES include REQUIRED)
# Last, since a wheel's folder may hold the CUDA headers of another version too.
foreach(folder ${CUBLAS_INCLUDE_DIR} ${NVTX_INCLUDE_DIR})
  add_compile_options($<$<COMPILE_LANGUAGE:CUDA>:-Xcompiler=>-idirafter${folder})
endforeach()
# The bundle's own search for the toolkit makes CUDA::cublasLt of this.
find_library(CUDA_cublasLt_LIBRARY libcublasLt.so.${CUDAToolkit_VERSION_MAJOR}
  HINTS ${WHEELS} PATH_SUFFIXES lib REQUIRED)
if(NOT NCCL_ROOT AND NOT DEFINED ENV{NCCL_ROOT})
  find_path(NCCL_INCLUDE_DIR nccl.h HINTS ${WHEELS} PATH_SUFFIXES include NO_DEFAULT_PATH)
endif()

add_subdirectory(bundle EXCLUDE_FROM_ALL)
foreach(name IN LISTS PROGRAMS)
  add_executable(${name} programs/${name}.cu)
  target_link_libraries(${name} PRIVATE runtime)
  if(TARGET meshc_cudnn)
    add_dependencies(${name} meshc_cudnn)
    set_target_properties(${name} PROPERTIES BUILD_RPATH ${CMAKE_BINARY_DIR}/bundle)
  endif()
endforeach()
