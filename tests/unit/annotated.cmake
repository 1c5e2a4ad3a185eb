# Annotated pools against a model that knows the owner of each byte.
add_executable(annotated unit/annotated.c)
target_include_directories(annotated PRIVATE "${PROJECT_SOURCE_DIR}/tests")
target_link_libraries(annotated PRIVATE gpuguard_core sim_patches cmocka)
add_test(NAME annotated COMMAND annotated)
