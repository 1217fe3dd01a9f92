# libmeshc finds what it compiles against beside itself, in ../include and ../share/meshc. The build
# folder links to these files, and an installed tree has copies.
function(meshc_provide source destination)
  cmake_path(GET destination PARENT_PATH folder)
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/${folder})
  file(CREATE_LINK ${source} ${PROJECT_BINARY_DIR}/${destination} SYMBOLIC)
  if(NOT PROJECT_IS_TOP_LEVEL)
    return()
  elseif(IS_DIRECTORY ${source})
    install(DIRECTORY ${source}/ DESTINATION ${destination})
  else()
    install(FILES ${source} DESTINATION ${folder})
  endif()
endfunction()

file(GLOB headers CONFIGURE_DEPENDS ../ir/include/meshc/*.h ../models/include/meshc/*.h
     include/meshc/*.h)
foreach(header ${headers})
  cmake_path(GET header FILENAME name)
  meshc_provide(${header} include/meshc/${name})
endforeach()
foreach(folder kernels models runtime)
  meshc_provide(${PROJECT_SOURCE_DIR}/${folder} share/meshc/${folder})
endforeach()
foreach(module meshc.py meshc_export.py)
  meshc_provide(${CMAKE_CURRENT_SOURCE_DIR}/python/${module} lib/python3/dist-packages/${module})
endforeach()
meshc_provide(${CMAKE_CURRENT_SOURCE_DIR}/hardware share/meshc/hardware)
meshc_provide(${CMAKE_CURRENT_SOURCE_DIR}/report/page share/meshc/report)
foreach(header asio/io_context.hpp CLI/CLI.hpp fmt/format.h liblzf/lzf_d.c nlohmann/json.hpp)
  cmake_path(GET header PARENT_PATH folder)
  find_path(${folder}_HEADERS ${header} PATHS /usr/src REQUIRED)
  meshc_provide(${${folder}_HEADERS}/${folder} share/meshc/third_party/${folder})
endforeach()
if(CUDNN_FRONTEND_INCLUDE_DIR)
  meshc_provide(${CUDNN_FRONTEND_INCLUDE_DIR} share/meshc/third_party/cudnn_frontend)
endif()
find_file(XXHASH_HEADER xxhash.h REQUIRED)
meshc_provide(${XXHASH_HEADER} share/meshc/third_party/xxhash.h)
meshc_provide(${PROJECT_SOURCE_DIR}/runtime/engine/cpu/cpu_prelude.h share/meshc/cpu_prelude.h)

# GCC takes HEADER.gch for HEADER if the flags are those of toolchain/toolchain.cc, which saves a
# second in each call. At 50 MB each they are not installed.
function(meshc_precompile header)
  set(path ${PROJECT_BINARY_DIR}/${header})
  add_custom_command(
    OUTPUT ${path}.gch
    COMMAND ${CMAKE_CXX_COMPILER} -std=c++20 -w ${sanitize} ${ARGN} -MD -MF ${path}.d
            -x c++-header ${path} -o ${path}.gch
    DEPFILE ${path}.d
    VERBATIM)
  target_sources(meshc PRIVATE ${path}.gch)
endfunction()

if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  meshc_precompile(include/meshc/meshc.h -fPIC -I ${PROJECT_BINARY_DIR}/include)
  meshc_precompile(include/meshc/layers.h -fPIC -I ${PROJECT_BINARY_DIR}/include)
  meshc_precompile(share/meshc/cpu_prelude.h -fPIC -pthread -I ${PROJECT_BINARY_DIR}/share/meshc)
endif()
