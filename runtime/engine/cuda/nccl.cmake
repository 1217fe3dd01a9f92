# Defines the target NCCL::NCCL, or else says in NCCL_PROBLEM why not. NCCL ships no CMake package.
# The library is loaded at run time, so the target only puts its folder on the run path.
find_path(NCCL_INCLUDE_DIR nccl.h
  HINTS ${NCCL_ROOT}/include $ENV{NCCL_ROOT}/include ${CUDAToolkit_INCLUDE_DIRS})
find_library(NCCL_LIBRARY NAMES nccl libnccl.so.2 NAMES_PER_DIR
  HINTS ${NCCL_ROOT}/lib $ENV{NCCL_ROOT}/lib ${NCCL_INCLUDE_DIR}/../lib ${CUDAToolkit_LIBRARY_DIR})

file(STRINGS ${CMAKE_CURRENT_LIST_DIR}/oldest_nccl.h oldest_nccl REGEX "^#define")
string(REGEX MATCHALL "[0-9]+" oldest_nccl "${oldest_nccl}")
list(JOIN oldest_nccl . oldest_nccl)

if(NOT NCCL_INCLUDE_DIR OR NOT NCCL_LIBRARY)
  set(NCCL_PROBLEM "NCCL was not found")
else()
  file(STRINGS ${NCCL_INCLUDE_DIR}/nccl.h NCCL_VERSION REGEX "^#define NCCL_(MAJOR|MINOR|PATCH) ")
  string(REGEX MATCHALL "[0-9]+" NCCL_VERSION "${NCCL_VERSION}")
  list(JOIN NCCL_VERSION . NCCL_VERSION)
  if(NCCL_VERSION VERSION_GREATER_EQUAL oldest_nccl)
    add_library(NCCL::NCCL INTERFACE IMPORTED GLOBAL)
    cmake_path(GET NCCL_LIBRARY PARENT_PATH NCCL_LIBRARY_DIR)
    set_target_properties(NCCL::NCCL PROPERTIES
      INTERFACE_LINK_DIRECTORIES ${NCCL_LIBRARY_DIR}
      INTERFACE_INCLUDE_DIRECTORIES ${NCCL_INCLUDE_DIR})
    return()
  endif()
  set(NCCL_PROBLEM "NCCL ${NCCL_VERSION} in ${NCCL_INCLUDE_DIR} is too old")
endif()
string(APPEND NCCL_PROBLEM
  "; install NCCL ${oldest_nccl} or later, or pass -DNCCL_ROOT=<its folder>")
# The next configuration then looks again.
unset(NCCL_INCLUDE_DIR CACHE)
unset(NCCL_LIBRARY CACHE)
