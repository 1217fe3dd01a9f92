meshc_add_unit_test(engine_test
  SOURCES engine_test.cc ../support/scratch.cc
  LIBRARIES meshc_engine_cpu)
meshc_add_unit_test(cpu_target_test SOURCES cpu_target_test.cc LIBRARIES meshc_engine_cpu)

add_executable(predictor predictor.cc)
set_target_properties(predictor PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
target_link_libraries(predictor PRIVATE meshc_clients meshc_engine_cpu)

# Among the symbols of TARGET, one must match PRESENT and none may match ABSENT.
function(meshc_test_symbols target present absent)
  add_test(NAME symbols:${target}
    COMMAND sh -c [[nm -C "$0" | grep -qE "$1" && ! nm -C "$0" | grep -E "$2"]]
            $<TARGET_FILE:${target}> ${present} ${absent})
endfunction()

set(training "runtime::(train|run_job|Stepper|Checkpointer|Evaluator|learning_rate)\\b")
meshc_test_symbols(engine_test "Engine::load_weights" "${training}|Dataset|Cluster|CLI::|MPI_")
meshc_test_symbols(predictor "runtime::predict\\b" "${training}")

set(owned_by_clients " (main|signal|sigaction|_?[eE]xit|stdout|stderr|puts|(__)?printf(_chk)?)$")
meshc_test_symbols(meshc_engine "Engine::load_weights" "${owned_by_clients}")
meshc_test_symbols(meshc_engine_cpu "Machine::prepare" "${owned_by_clients}")
if(TARGET meshc_engine_cuda)
  meshc_test_symbols(meshc_engine_cuda "Node::prepare" "${owned_by_clients}")
endif()
