find_package(GTest REQUIRED)

# One GoogleTest executable, run by CTest under its own name.
function(meshc_add_unit_test name)
  cmake_parse_arguments(ARG "" "" "SOURCES;LIBRARIES" ${ARGN})
  add_executable(${name} ${ARG_SOURCES})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  target_link_libraries(${name} PRIVATE ${ARG_LIBRARIES} GTest::gmock GTest::gtest_main)
  add_test(NAME ${name} COMMAND ${name})
  meshc_unity(${name})
endfunction()

add_subdirectory(fuzz)
add_subdirectory(kernels/cpu)
add_subdirectory(runtime)
if(CUDAToolkit_FOUND)
  add_subdirectory(emulator)
endif()
if(MESHC_COMPILER)
  add_subdirectory(cases)
  add_subdirectory(tools)
  meshc_add_unit_test(timetable_test SOURCES ir/timetable_test.cc)
  meshc_add_folders(timetable_test ir/spmd)
  add_test(NAME lit
    COMMAND ${LLVM_TOOLS_BINARY_DIR}/lit --succinct --verbose
            --param scratch=${CMAKE_CURRENT_BINARY_DIR}/lit
            --param path=$<TARGET_FILE_DIR:meshc-opt>:${LLVM_TOOLS_BINARY_DIR}:/usr/bin:/bin
            ${CMAKE_CURRENT_SOURCE_DIR}/ir ${CMAKE_CURRENT_SOURCE_DIR}/passes)
endif()
