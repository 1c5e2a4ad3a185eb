# Diagnosis, from records built in the tests and from stored GPU core dumps.
set(diagnose_dumps "${CMAKE_CURRENT_BINARY_DIR}/dumps")
set(diagnose_archive "${PROJECT_SOURCE_DIR}/tests/fixtures/dumps.tar.xz")
add_custom_command(OUTPUT "${diagnose_dumps}/lines.cubin"
  COMMAND "${CMAKE_COMMAND}" -E make_directory "${diagnose_dumps}"
  COMMAND "${CMAKE_COMMAND}" -E chdir "${diagnose_dumps}" "${CMAKE_COMMAND}" -E tar xf "${diagnose_archive}"
  COMMAND "${CMAKE_COMMAND}" -E touch "${diagnose_dumps}/lines.cubin"
  DEPENDS "${diagnose_archive}")

add_library(diagnose_scene STATIC unit/diagnose_scene.c "${diagnose_dumps}/lines.cubin")
target_include_directories(diagnose_scene PUBLIC unit)
target_link_libraries(diagnose_scene PUBLIC gpuguard_diagnose cmocka)
target_compile_definitions(diagnose_scene PUBLIC
  DUMPS="${diagnose_dumps}/" FIXTURES="${PROJECT_SOURCE_DIR}/tests/fixtures/")

foreach(part records kinds blame stacks dumps)
  add_executable(diagnose_${part} unit/diagnose_${part}.c)
  target_link_libraries(diagnose_${part} PRIVATE diagnose_scene)
  add_test(NAME diagnose_${part} COMMAND diagnose_${part})
endforeach()
# It symbolizes itself.
target_compile_options(diagnose_stacks PRIVATE -g -fno-optimize-sibling-calls)
