# tools/fuzz builds these with libFuzzer. This keeps them compiling.
add_library(meshc_fuzzers OBJECT checkpoint.cc layout.cc main.cc megatron.cc pt2.cc
            safetensors.cc)
target_link_libraries(meshc_fuzzers PRIVATE meshc_clients)
