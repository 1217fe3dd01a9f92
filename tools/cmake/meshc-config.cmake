cmake_policy(VERSION 3.25)
include(${CMAKE_CURRENT_LIST_DIR}/meshc-targets.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/functions.cmake)
