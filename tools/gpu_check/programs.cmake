# Links each of programs/*.cu to the runtime of one bundle.
cmake_minimum_required(VERSION 3.25.1)
include(bundle/arch.cmake)
project(gpu_check LANGUAGES CXX CUDA)
set(CMAKE_CXX_STANDARD 20)

add_subdirectory(bundle EXCLUDE_FROM_ALL)
file(GLOB programs programs/*.cu)
foreach(program IN LISTS programs)
  cmake_path(GET program STEM name)
  add_executable(${name} ${program})
  target_link_libraries(${name} PRIVATE runtime)
endforeach()
