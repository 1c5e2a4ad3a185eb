# Finds nvcc and the CUDA headers. Nothing links against the toolkit: the driver and CUPTI are
# opened at run time.
find_program(GPUGUARD_NVCC nvcc
  HINTS ENV CUDA_HOME ENV CUDA_PATH PATHS /usr/local/cuda PATH_SUFFIXES bin)
if(NOT GPUGUARD_NVCC)
  message(FATAL_ERROR "nvcc was not found. Run scripts/setup, or set CUDA_HOME to a CUDA 13 toolkit.")
endif()
file(REAL_PATH "${GPUGUARD_NVCC}" nvcc_path)
get_filename_component(GPUGUARD_CUDA_ROOT "${nvcc_path}/../.." ABSOLUTE)
find_path(GPUGUARD_CUDA_INCLUDE cuda.h HINTS "${GPUGUARD_CUDA_ROOT}/include" REQUIRED)
find_path(GPUGUARD_CUPTI_INCLUDE cupti_callbacks.h
  HINTS "${GPUGUARD_CUDA_ROOT}/include" "${GPUGUARD_CUDA_ROOT}/extras/CUPTI/include" REQUIRED)

file(STRINGS "${GPUGUARD_CUDA_INCLUDE}/cuda.h" cuda_version REGEX "^#define CUDA_VERSION ")
string(REGEX MATCH "[0-9]+" cuda_version "${cuda_version}")
if(cuda_version LESS 13000)
  message(FATAL_ERROR "${GPUGUARD_CUDA_INCLUDE}/cuda.h is older than CUDA 13, whose declarations the "
    "build needs (the result also runs on CUDA 12 drivers). Run scripts/setup, or set CUDA_HOME.")
endif()

find_path(GPUGUARD_NVTX_INCLUDE nvtx3/nvToolsExtMem.h
  HINTS "${GPUGUARD_CUDA_INCLUDE}" "${CMAKE_SOURCE_DIR}/.toolkit/nvtx/nvidia/cu13/include")
if(NOT GPUGUARD_NVTX_INCLUDE)
  message(FATAL_ERROR "nvtx3/nvToolsExtMem.h was not found. Run scripts/setup, or set CUDA_HOME to "
    "a CUDA 13 toolkit with NVTX.")
endif()

add_library(cuda_headers INTERFACE)
target_include_directories(cuda_headers SYSTEM INTERFACE
  "${GPUGUARD_CUDA_INCLUDE}" "${GPUGUARD_CUPTI_INCLUDE}" "${GPUGUARD_NVTX_INCLUDE}")
