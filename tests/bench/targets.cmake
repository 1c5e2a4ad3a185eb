# The benchmark's C jobs. They link against the toolkit's stub, and must not find it at run time.
find_library(GPUGUARD_DRIVER_STUB cuda HINTS "${GPUGUARD_CUDA_ROOT}"
  PATH_SUFFIXES lib64/stubs lib/stubs)
if(GPUGUARD_DRIVER_STUB)
  foreach(job loops threads)
    add_executable(bench_${job} "${CMAKE_CURRENT_LIST_DIR}/${job}.c"
      "${CMAKE_CURRENT_LIST_DIR}/worker.c")
    target_link_libraries(bench_${job} PRIVATE cuda_headers "${GPUGUARD_DRIVER_STUB}" -pthread)
    set_target_properties(bench_${job} PROPERTIES OUTPUT_NAME ${job}
      RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bench" SKIP_BUILD_RPATH ON)
  endforeach()
else()
  message(STATUS "The toolkit has no stubs/libcuda.so, so the benchmark is not built")
endif()
