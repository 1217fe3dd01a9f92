# Defines a plug-in for each of Arrow and HDF5 that is installed, and the target meshc_plugins,
# which builds them. An executable finds them on its run path.
add_custom_target(meshc_plugins)

function(meshc_plugin name sources found includes libraries consequence)
  if(NOT found)
    message(WARNING "${consequence}")
    return()
  endif()
  set(here ${CMAKE_CURRENT_FUNCTION_LIST_DIR})
  cmake_path(SET root NORMALIZE ${here}/../../..)
  list(TRANSFORM sources PREPEND ${here}/)
  add_library(meshc_${name} MODULE ${sources})
  target_compile_definitions(meshc_${name} PRIVATE FMT_HEADER_ONLY)
  target_include_directories(meshc_${name} PRIVATE ${root})
  target_include_directories(meshc_${name} SYSTEM PRIVATE ${includes} ${MESHC_THIRD_PARTY})
  target_link_libraries(meshc_${name} PRIVATE ${libraries})
  add_dependencies(meshc_plugins meshc_${name})
endfunction()

# Apache's pyarrow wheel holds the C++ library, without the links that find_library looks for.
file(GLOB wheels ${CMAKE_BINARY_DIR}/*/lib/python3*/site-packages/pyarrow)
execute_process(COMMAND python3 -c
  "import importlib.util as u; print(u.find_spec('pyarrow').submodule_search_locations[0])"
  OUTPUT_VARIABLE installed_wheel OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
foreach(root ${ARROW_ROOT} $ENV{ARROW_ROOT} ${wheels} ${installed_wheel} $ENV{CONDA_PREFIX}
        /usr/local /usr)
  foreach(name parquet arrow)
    file(GLOB ${name}_files ${root}/lib${name}.so* ${root}/lib*/lib${name}.so
         ${root}/lib/${CMAKE_LIBRARY_ARCHITECTURE}/lib${name}.so)
    list(POP_FRONT ${name}_files ${name}_library)
  endforeach()
  if(parquet_library AND arrow_library AND EXISTS ${root}/include/parquet/parquet_version.h)
    file(STRINGS ${root}/include/parquet/parquet_version.h major REGEX "PARQUET_VERSION_MAJOR [0-9]")
    string(REGEX MATCH "[0-9]+" major "${major}")
    if(major GREATER_EQUAL 25)
      set(arrow_includes ${root}/include)
      set(MESHC_ARROW_ROOT ${root} CACHE INTERNAL "")
      break()
    endif()
  endif()
endforeach()
meshc_plugin(parquet "arrow_ipc.cc;parquet.cc;parquet_column.cc;parquet_footer.cc"
  "${arrow_includes}" "${arrow_includes}" "${parquet_library};${arrow_library}"
  "Parquet is left out; pip install 'pyarrow>=25', or pass -DARROW_ROOT=<Arrow's folder>, to add it")

find_path(HDF5_INCLUDE_DIR hdf5.h HINTS ${HDF5_ROOT}/include $ENV{HDF5_ROOT}/include
  PATH_SUFFIXES hdf5/serial)
find_library(HDF5_LIBRARY NAMES hdf5_serial hdf5 NAMES_PER_DIR
  HINTS ${HDF5_ROOT}/lib $ENV{HDF5_ROOT}/lib)
if(HDF5_INCLUDE_DIR AND HDF5_LIBRARY)
  set(has_hdf5 ON)
endif()
find_path(liblzf_HEADERS liblzf/lzf_d.c HINTS ${MESHC_THIRD_PARTY} PATHS /usr/src REQUIRED)
meshc_plugin(hdf5 "hdf5.cc;crash_guard.cc;lzf.cc"
  "${has_hdf5}" "${HDF5_INCLUDE_DIR};${liblzf_HEADERS}" "${HDF5_LIBRARY};rt"
  "HDF5 is left out; install libhdf5-dev, or pass -DHDF5_ROOT=<its folder>, to add it")
