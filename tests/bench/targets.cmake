# The benchmark's C loops. They link against the toolkit's stub, and must not find it at run time.
find_library(GPUGUARD_DRIVER_STUB cuda HINTS "${GPUGUARD_CUDA_ROOT}"
  PATH_SUFFIXES lib64/stubs lib/stubs)
if(GPUGUARD_DRIVER_STUB)
  add_executable(bench_loops "${CMAKE_CURRENT_LIST_DIR}/loops.c")
  target_link_libraries(bench_loops PRIVATE cuda_headers "${GPUGUARD_DRIVER_STUB}")
  set_target_properties(bench_loops PROPERTIES
    OUTPUT_NAME loops RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bench" SKIP_BUILD_RPATH ON)
else()
  message(STATUS "The toolkit has no stubs/libcuda.so, so the benchmark is not built")
endif()
