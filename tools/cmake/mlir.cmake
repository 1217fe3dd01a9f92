find_package(MLIR REQUIRED CONFIG HINTS /usr/lib/llvm-22/lib/cmake/mlir)
list(APPEND CMAKE_MODULE_PATH ${MLIR_CMAKE_DIR} ${LLVM_CMAKE_DIR})

# The compiler ends up in one shared library.
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
# Diagnostics name a built-in's source from the root, whether its path is absolute or relative.
file(RELATIVE_PATH root_from_build ${PROJECT_BINARY_DIR} ${PROJECT_SOURCE_DIR})
string(REGEX REPLACE "/$" "" root_from_build ${root_from_build})
add_compile_options(-fmacro-prefix-map=${PROJECT_SOURCE_DIR}/= -fmacro-prefix-map=${root_from_build}/=)

add_library(meshc_mlir INTERFACE)
target_include_directories(meshc_mlir SYSTEM INTERFACE ${MLIR_INCLUDE_DIRS} ${LLVM_INCLUDE_DIRS}
                                                       ${PROJECT_BINARY_DIR}/generated)
target_include_directories(meshc_mlir INTERFACE ${PROJECT_SOURCE_DIR})
target_link_libraries(meshc_mlir INTERFACE MLIR LLVM)
# The compiler's time goes into MLIR and LLVM, so its own code is built for a short build.
if(MESHC_SANITIZE)
  target_compile_options(meshc_mlir INTERFACE -O0 -Wno-unused-parameter)
else()
  target_compile_options(meshc_mlir INTERFACE -O1 -Wno-unused-parameter)
endif()

# meshc_tablegen(SOURCE.td OUTPUT ACTION [OUTPUT ACTION]...) writes each OUTPUT where
# `#include "<this folder>/OUTPUT"` finds it.
function(meshc_tablegen source)
  file(RELATIVE_PATH folder ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR})
  list(TRANSFORM MLIR_INCLUDE_DIRS PREPEND -I OUTPUT_VARIABLE includes)
  while(ARGN)
    list(POP_FRONT ARGN name action)
    set(output ${PROJECT_BINARY_DIR}/generated/${folder}/${name})
    cmake_path(GET output PARENT_PATH directory)
    file(MAKE_DIRECTORY ${directory})
    separate_arguments(action)
    add_custom_command(
      OUTPUT ${output}
      COMMAND mlir-tblgen ${action} ${includes} -I${PROJECT_SOURCE_DIR} --write-if-changed
              ${CMAKE_CURRENT_SOURCE_DIR}/${source} -o ${output} -d ${output}.d
      DEPENDS ${source}
      DEPFILE ${output}.d)
    list(APPEND outputs ${output})
  endwhile()
  # Among a folder's own sources, they would wait for all that the folder uses to be compiled.
  string(MAKE_C_IDENTIFIER meshc_${folder}/${source} target)
  add_custom_target(${target} DEPENDS ${outputs})
  add_dependencies(meshc_mlir ${target})
endfunction()

# meshc_reuse_mlir_headers(FOLDER...) gives those folders the headers that ir/named precompiles.
function(meshc_reuse_mlir_headers)
  foreach(folder ${ARGN})
    string(REPLACE / _ target meshc_${folder})
    target_precompile_headers(${target} REUSE_FROM meshc_ir_named)
  endforeach()
endfunction()
