# A script for meshc_folder: fails if one of FILES includes a folder that is not among VISIBLE.
cmake_minimum_required(VERSION 3.25)

set(pattern "^#? *include \"((ir|kernels|models|passes|runtime|tools)(/[^\"]*)?)/[^/\"]*\"")
list(GET VISIBLE 0 folder)
foreach(file ${FILES})
  file(STRINGS ${file} lines REGEX "${pattern}")
  foreach(line ${lines})
    string(REGEX MATCH "${pattern}" include "${line}")
    if(NOT CMAKE_MATCH_1 IN_LIST VISIBLE)
      message(FATAL_ERROR "${file}: ${include}: ${folder} does not use ${CMAKE_MATCH_1}. Add it to USES "
                          "in meshc_folder(${folder} ...), or move what both need to a folder below them.")
    endif()
  endforeach()
endforeach()
file(WRITE ${STAMP} "")
