# Defines the plug-in meshc_cudnn, if cuDNN 9 and the headers of its C++ front end are installed.
# An executable finds it on its run path. WHEELS may name the folders of NVIDIA's Python packages.
file(GLOB frontend_wheels ${CMAKE_BINARY_DIR}/*/lib/python3*/site-packages)
set(cudnn_roots ${CUDNN_ROOT} $ENV{CUDNN_ROOT} ${CUDAToolkit_LIBRARY_ROOT} ${WHEELS})
find_path(CUDNN_INCLUDE_DIR cudnn_graph.h
  HINTS ${cudnn_roots} ${CUDAToolkit_INCLUDE_DIRS} PATH_SUFFIXES include)
find_library(CUDNN_LIBRARY libcudnn.so.9
  HINTS ${cudnn_roots} ${CUDAToolkit_LIBRARY_DIR} PATH_SUFFIXES lib lib64)
find_path(CUDNN_FRONTEND_INCLUDE_DIR cudnn_frontend.h
  HINTS ${CUDNN_FRONTEND_ROOT} ${frontend_wheels} ${MESHC_THIRD_PARTY}/cudnn_frontend
  PATH_SUFFIXES include)
if(NOT CUDNN_INCLUDE_DIR OR NOT CUDNN_LIBRARY OR NOT CUDNN_FRONTEND_INCLUDE_DIR
   OR NOT TARGET CUDA::nvrtc)
  message(WARNING "cuDNN's attention is left out; it needs cuDNN 9 (-DCUDNN_ROOT=<its folder>), \
NVRTC, and the front end's headers, which tools/setup installs")
  return()
endif()

add_library(meshc_cudnn MODULE ${CMAKE_CURRENT_LIST_DIR}/cudnn.cc)
cmake_path(SET root NORMALIZE ${CMAKE_CURRENT_LIST_DIR}/../../../..)
target_include_directories(meshc_cudnn PRIVATE ${root})
target_include_directories(meshc_cudnn SYSTEM PRIVATE
  ${CUDNN_FRONTEND_INCLUDE_DIR} ${CUDNN_INCLUDE_DIR})
target_compile_definitions(meshc_cudnn PRIVATE CUDNN_FRONTEND_SKIP_JSON_LIB)
# It only describes graphs, and optimising the front end takes minutes.
target_compile_options(meshc_cudnn PRIVATE -O0 -fvisibility=hidden)
target_link_libraries(meshc_cudnn PRIVATE ${CUDNN_LIBRARY} CUDA::cudart)
# CUDA::nvrtc would bring the driver's library, which a machine without a GPU lacks.
target_link_libraries(meshc_cudnn PRIVATE $<TARGET_FILE:CUDA::nvrtc>)
if(TARGET meshc_plugins)
  add_dependencies(meshc_plugins meshc_cudnn)
endif()
