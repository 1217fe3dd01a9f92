# What find_package(meshc) and FetchContent give a project. See docs/guides/installing.md.

# meshc's executable is complete, so "linking" it copies it. That makes it an ordinary target.
set(CMAKE_MESHC_LINK_EXECUTABLE "<CMAKE_COMMAND> -E copy <OBJECTS> <TARGET>" CACHE INTERNAL "")

# Turns the keywords that follow a function's name and model into the list `arguments`.
macro(_meshc_parse_arguments)
  set(keywords FOR MESH LAYOUT DEVICES MODEL_PARALLELISM CONFIG SET PAD OPTIMIZER PRECISION TARGET ARCH
               MEMORY_LIMIT)
  cmake_parse_arguments(PARSE_ARGV 2 given "" "" "${keywords};OPTIONS")
  if(DEFINED given_UNPARSED_ARGUMENTS)
    list(JOIN keywords ", " known)
    message(FATAL_ERROR "${CMAKE_CURRENT_FUNCTION} does not take ${given_UNPARSED_ARGUMENTS}. "
                        "Its keywords are ${known} and OPTIONS.")
  endif()
  set(arguments "")
  foreach(keyword IN LISTS keywords)
    if(DEFINED given_${keyword} OR keyword IN_LIST given_KEYWORDS_MISSING_VALUES)
      string(TOLOWER ${keyword} option)
      string(REPLACE "_" "-" option ${option})
      string(REPLACE "\\;" ";" value "${given_${keyword}}")
      string(REPLACE ";" "," value "${value}")
      list(APPEND arguments "--${option}=${value}")
    endif()
  endforeach()
  list(APPEND arguments ${given_OPTIONS})
endmacro()

function(meshc_add_executable name model)
  _meshc_parse_arguments()
  set(folder ${CMAKE_CURRENT_BINARY_DIR}/CMakeFiles/${name}.meshc)
  file(MAKE_DIRECTORY ${folder})
  add_custom_command(
    OUTPUT ${folder}/program
    COMMAND meshc::meshc build ${model} ${arguments} -o ${folder}/program --depfile ${folder}/program.d
    DEPENDS meshc::meshc
    DEPFILE ${folder}/program.d
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
    COMMENT "Compiling ${model} with meshc"
    VERBATIM)
  set_source_files_properties(${folder}/program PROPERTIES EXTERNAL_OBJECT ON)
  add_executable(${name} ${folder}/program)
  set_target_properties(${name} PROPERTIES LINKER_LANGUAGE MESHC)
endfunction()

# A target to link, which brings the header NAME.h.
function(meshc_add_library name model)
  _meshc_parse_arguments()
  set(folder ${CMAKE_CURRENT_BINARY_DIR}/${name}.meshc)
  set(library ${folder}/lib${name}.so)
  file(MAKE_DIRECTORY ${folder})
  add_custom_command(
    OUTPUT ${library} ${folder}/${name}.h
    COMMAND meshc::meshc build ${model} ${arguments} --emit library -o ${library}
            --depfile ${library}.d
    DEPENDS meshc::meshc
    DEPFILE ${library}.d
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
    COMMENT "Compiling ${model} with meshc"
    VERBATIM)
  add_custom_target(${name}_build ALL DEPENDS ${library})
  add_library(${name} SHARED IMPORTED GLOBAL)
  set_target_properties(${name} PROPERTIES
    IMPORTED_LOCATION ${library} IMPORTED_NO_SONAME ON INTERFACE_INCLUDE_DIRECTORIES ${folder})
  add_dependencies(${name} ${name}_build)
endfunction()

function(meshc_add_layout_test name model)
  _meshc_parse_arguments()
  add_test(NAME ${name} COMMAND meshc::meshc check ${model} ${arguments}
           WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
endfunction()
