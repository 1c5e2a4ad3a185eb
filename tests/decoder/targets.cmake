# For the tests in tests/decoder/.
add_executable(decoder_probe decoder/probe.c)
target_link_libraries(decoder_probe PRIVATE gpuguard_diagnose)
add_executable(plain_access_probe decoder/plain_access_probe.c)
target_link_libraries(plain_access_probe PRIVATE gpuguard_core)
add_executable(ordering_probe decoder/ordering_probe.c)
target_link_libraries(ordering_probe PRIVATE gpuguard_core)
set_target_properties(decoder_probe plain_access_probe ordering_probe PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/programs")
