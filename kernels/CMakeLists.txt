add_library(meshc_kernels INTERFACE)
target_include_directories(meshc_kernels INTERFACE ${PROJECT_SOURCE_DIR})

add_subdirectory(cpu)
