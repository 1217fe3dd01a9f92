# meshc_folder(FOLDER [USES FOLDER...] [EXCLUDE FILE...]) makes a target of the C++ that lies directly
# in FOLDER: passes/fuse becomes meshc_passes_fuse. Its files may include only the folders that it
# uses, and those that they use. A folder must be declared after them, so no loop can be declared, and
# any other include fails the build. With CHECK_ONLY, something else compiles the sources.
function(meshc_folder folder)
  cmake_parse_arguments(ARG "CHECK_ONLY" "" "USES;EXCLUDE" ${ARGN})
  string(REPLACE / _ target meshc_${folder})
  set(path ${PROJECT_SOURCE_DIR}/${folder})
  file(GLOB files CONFIGURE_DEPENDS ${path}/*.cc ${path}/*.h ${path}/*.cuh ${path}/*.td)
  set(sources ${files})
  list(FILTER sources INCLUDE REGEX "\\.cc$")
  foreach(file ${ARG_EXCLUDE})
    list(REMOVE_ITEM sources ${path}/${file})
  endforeach()

  set(stamp ${PROJECT_BINARY_DIR}/includes/${target})
  if(sources AND NOT ARG_CHECK_ONLY)
    set(scope PUBLIC)
    add_library(${target} OBJECT ${sources})
    meshc_unity(${target})
  else()
    set(scope INTERFACE)
    add_library(${target} INTERFACE)
  endif()
  target_include_directories(${target} ${scope} ${PROJECT_SOURCE_DIR})

  set(visible ${folder})
  foreach(used ${ARG_USES})
    string(REPLACE / _ used_target meshc_${used})
    if(NOT TARGET ${used_target})
      message(FATAL_ERROR "${folder} uses ${used}, which must be declared before it")
    endif()
    target_link_libraries(${target} ${scope} ${used_target})
    get_target_property(beyond ${used_target} MESHC_VISIBLE_FOLDERS)
    list(APPEND visible ${beyond})
  endforeach()
  list(REMOVE_DUPLICATES visible)
  set_target_properties(${target} PROPERTIES MESHC_VISIBLE_FOLDERS "${visible}")

  set(check ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/check_includes.cmake)
  add_custom_command(
    OUTPUT ${stamp}
    COMMAND ${CMAKE_COMMAND} "-DFILES=${files}" "-DVISIBLE=${visible}" -DSTAMP=${stamp} -P ${check}
    DEPENDS ${files} ${check}
    COMMENT "Checking the includes of ${folder}"
    VERBATIM)
  # As one of the folder's own sources, the stamp would wait for all that the folder uses to be
  # compiled, and the folders would compile one after the other.
  add_custom_target(${target}_includes ALL DEPENDS ${stamp})
  add_dependencies(${target} ${target}_includes)
endfunction()

# meshc_add_folders(TARGET FOLDER...) puts the code of these folders, and of all that they use, into
# a library or an executable.
function(meshc_add_folders target)
  foreach(folder ${ARGN})
    string(REPLACE / _ folder_target meshc_${folder})
    get_target_property(beyond ${folder_target} MESHC_VISIBLE_FOLDERS)
    list(APPEND folders ${beyond})
  endforeach()
  list(REMOVE_DUPLICATES folders)
  list(TRANSFORM folders REPLACE / _)
  list(TRANSFORM folders PREPEND meshc_)
  target_link_libraries(${target} PRIVATE ${folders})
endfunction()

# meshc_archive(TARGET [ABOVE ARCHIVE] FOLDERS FOLDER...) makes a static library of these folders and
# of all that they use, but for those that ARCHIVE holds.
function(meshc_archive target)
  cmake_parse_arguments(ARG "" "ABOVE" "FOLDERS" ${ARGN})
  add_library(${target} STATIC)
  meshc_add_folders(${target} ${ARG_FOLDERS})
  get_target_property(folders ${target} LINK_LIBRARIES)
  if(ARG_ABOVE)
    get_target_property(below ${ARG_ABOVE} LINK_LIBRARIES)
    list(REMOVE_ITEM folders ${below})
  endif()
  list(APPEND folders ${ARG_ABOVE})
  set_target_properties(${target} PROPERTIES
    LINK_LIBRARIES "${folders}" INTERFACE_LINK_LIBRARIES "${folders}")
endfunction()
