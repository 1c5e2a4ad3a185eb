cmake_minimum_required(VERSION 3.22)
project(gpuguard VERSION 0.1.0 LANGUAGES C)

option(GPUGUARD_TESTS "Build the tests, the simulated driver and the benchmark" ON)
option(GPUGUARD_WERROR "Treat warnings as errors" OFF)
set(GPUGUARD_SANITIZE "" CACHE STRING "Host sanitizers, such as address,undefined or thread")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

add_compile_options(-Wall -Wextra -Wshadow $<$<BOOL:${GPUGUARD_WERROR}>:-Werror>)
add_compile_definitions(_GNU_SOURCE GPUGUARD_VERSION="${PROJECT_VERSION}")
if(GPUGUARD_SANITIZE)
  add_compile_options(-fsanitize=${GPUGUARD_SANITIZE} -fno-sanitize-recover=all)
  add_link_options(-fsanitize=${GPUGUARD_SANITIZE})
endif()

include(cmake/toolkit.cmake)

# The build tree has the installed layout: each half finds the other at ../bin or ../lib.
file(GLOB common_sources CONFIGURE_DEPENDS src/common/*.c)
add_library(gpuguard_common STATIC ${common_sources})
target_include_directories(gpuguard_common PUBLIC src)

include(cmake/library.cmake)
include(cmake/program.cmake)
include(cmake/package.cmake)

if(GPUGUARD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
