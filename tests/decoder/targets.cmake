# For tests/decoder/test_decoder.py.
add_executable(decoder_probe decoder/probe.c)
target_link_libraries(decoder_probe PRIVATE gpuguard_diagnose)
set_target_properties(decoder_probe PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/programs")
