# Defines the target meshc_cluster, which holds those of hwloc, MPI and Gloo that are installed.
add_library(meshc_cluster INTERFACE)

function(meshc_use_if found name includes libraries consequence)
  if(NOT found)
    message(WARNING "${name} is left out, so ${consequence}")
    return()
  endif()
  string(TOUPPER ${name} macro)
  target_compile_definitions(meshc_cluster INTERFACE MESHC_WITH_${macro})
  target_include_directories(meshc_cluster SYSTEM INTERFACE ${includes})
  target_link_libraries(meshc_cluster INTERFACE ${libraries})
endfunction()

find_path(HWLOC_INCLUDE_DIR hwloc.h)
find_library(HWLOC_LIBRARY hwloc)
find_path(GLOO_INCLUDE_DIR gloo/transport/tcp/device.h)
find_library(GLOO_LIBRARY gloo)
foreach(name HWLOC GLOO)
  if(${name}_INCLUDE_DIR AND ${name}_LIBRARY)
    set(${name}_FOUND ON)
  endif()
endforeach()
find_package(MPI QUIET COMPONENTS CXX)

meshc_use_if("${HWLOC_FOUND}" hwloc "${HWLOC_INCLUDE_DIR}" "${HWLOC_LIBRARY}"
  "ranks are not bound to cores; install libhwloc-dev to add it")
meshc_use_if("${MPI_CXX_FOUND}" MPI "${MPI_CXX_INCLUDE_DIRS}" "${MPI_CXX_LIBRARIES}"
  "there is no --backend mpi; install libopenmpi-dev or load an MPI module to add it")
meshc_use_if("${GLOO_FOUND}" Gloo "${GLOO_INCLUDE_DIR}" "${GLOO_LIBRARY}"
  "there is no --backend gloo; install libgloo-dev to add it")
