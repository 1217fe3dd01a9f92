if(NOT TARGET meshc_engine_cuda)
  return()
endif()
find_package(Boost REQUIRED COMPONENTS context)
find_package(fmt REQUIRED)

# Linked in the place of the CUDA runtime and cuBLASLt.
add_library(meshc_emulator OBJECT
  cublas_lt.cc
  cuda_runtime.cc
  events.cc
  graphs.cc
  instrumentation.cc
  launch_order.cc
  machine.cc
  memory.cc
  messages.cc
  streams.cc
  tensor_cores.cc
  threads.cc
  transfers.cc)
target_link_libraries(meshc_emulator PUBLIC meshc_engine_cuda Boost::context)
target_include_directories(meshc_emulator BEFORE INTERFACE include)
meshc_unity(meshc_emulator)

# The runtime loads these as it would the real ones, and they find the rest of the emulator in the
# executable.
foreach(name nccl cudnn)
  add_library(meshc_emulated_${name} SHARED ${name}.cc)
  set_target_properties(meshc_emulated_${name} PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/lib)
  target_include_directories(meshc_emulated_${name} PRIVATE ${PROJECT_SOURCE_DIR})
  target_include_directories(meshc_emulated_${name} SYSTEM PRIVATE
    ${CUDAToolkit_INCLUDE_DIRS} ${NCCL_INCLUDE_DIR})
endforeach()
set_target_properties(meshc_emulated_nccl PROPERTIES OUTPUT_NAME nccl SOVERSION 2)
set_target_properties(meshc_emulated_cudnn PROPERTIES OUTPUT_NAME meshc_cudnn)
if(TARGET meshc_cudnn)
  target_compile_definitions(meshc_emulated_cudnn PRIVATE
    MESHC_REAL_CUDNN="$<TARGET_FILE:meshc_cudnn>")
  add_dependencies(meshc_emulated_cudnn meshc_cudnn)
endif()
add_dependencies(meshc_emulated_nccl meshc_emulated_cudnn)
target_link_libraries(meshc_emulator INTERFACE meshc_emulated_nccl)
# With old tags the run path precedes LD_LIBRARY_PATH, which may lead to NVIDIA's.
set(link_options -fsanitize=undefined -rdynamic -Wl,--disable-new-dtags)
target_link_options(meshc_emulator INTERFACE ${link_options})

# For sources that hold device code.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS device_flags.txt)
file(STRINGS device_flags.txt device_flags)

# What the script `build` needs, and its commands, with an argument on each line.
set(compile ${CMAKE_CXX_COMPILER} -std=c++20 ${device_flags} -I${CMAKE_CURRENT_SOURCE_DIR}/include
  -I${PROJECT_SOURCE_DIR})
foreach(folder ${CUDAToolkit_INCLUDE_DIRS} ${NCCL_INCLUDE_DIR})
  list(APPEND compile -idirafter ${folder})
endforeach()
# GCC takes it for prelude.h in a program for sm_90, the default.
set(precompiled ${CMAKE_CURRENT_BINARY_DIR}/prelude.h.gch)
add_custom_command(OUTPUT ${precompiled}
  COMMAND ${compile} -DMESHC_EMULATED_ARCH=90 -w -MD -MF ${precompiled}.d
          -x c++-header ${CMAKE_CURRENT_SOURCE_DIR}/prelude.h -o ${precompiled}
  DEPFILE ${precompiled}.d VERBATIM)
list(APPEND compile -I${CMAKE_CURRENT_BINARY_DIR} -I${CMAKE_CURRENT_SOURCE_DIR} -include prelude.h
  -fpch-preprocess)
add_custom_target(meshc_emulated_program ALL
  DEPENDS ${precompiled} meshc_emulator meshc_emulated_nccl meshc_engine_cuda meshc_clients)
set(link "$<JOIN:$<TARGET_OBJECTS:meshc_emulator>,\n>" $<TARGET_FILE:meshc_clients>
  $<TARGET_FILE:meshc_engine_cuda> $<TARGET_FILE:meshc_engine>
  "$<JOIN:$<TARGET_PROPERTY:meshc_cluster,INTERFACE_LINK_LIBRARIES>,\n>"
  $<TARGET_FILE:Boost::context> $<TARGET_FILE:fmt::fmt> ${link_options} -pthread -Xlinker
  -rpath=$ORIGIN:$<TARGET_FILE_DIR:meshc_emulated_nccl>:${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
foreach(command compile link)
  list(JOIN ${command} "\n" lines)
  file(GENERATE OUTPUT ${command}.txt CONTENT "${lines}\n")
endforeach()

add_subdirectory(tests)
add_subdirectory(../kernels/cuda kernels)
