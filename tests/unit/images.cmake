# Modules' code, as nvcc writes it.
set(images "${CMAKE_CURRENT_BINARY_DIR}/image")
set(image_source "${PROJECT_SOURCE_DIR}/tests/fixtures/kernels.cu")
foreach(form fatbin cubin ptx)
  add_custom_command(OUTPUT "${images}.${form}"
    COMMAND "${GPUGUARD_NVCC}" --${form} -arch=sm_90 -lineinfo -w "${image_source}" -o "${images}.${form}"
    DEPENDS "${image_source}" VERBATIM)
endforeach()
add_executable(unit_images unit/images.c "${images}.fatbin" "${images}.cubin" "${images}.ptx")
target_compile_definitions(unit_images PRIVATE IMAGES="${images}")
target_link_libraries(unit_images PRIVATE gpuguard_core cmocka)
add_test(NAME images COMMAND unit_images)
