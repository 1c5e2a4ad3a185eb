# For the tests in tests/rewriter/.
add_executable(rewriter_probe rewriter/probe.c)
target_link_libraries(rewriter_probe PRIVATE gpuguard_core)
set_target_properties(rewriter_probe PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/programs")
