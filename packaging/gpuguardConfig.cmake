# find_package(gpuguard) gives
#   gpuguard::gpuguard   the program, for add_test(NAME ... COMMAND gpuguard::gpuguard run -- ...)
#   gpuguard::header     gpuguard.h; there is nothing to link
#   gpuguard_PRELOAD     the path of the library, for LD_PRELOAD
get_filename_component(_gpuguard_prefix "${CMAKE_CURRENT_LIST_DIR}" REALPATH)
get_filename_component(_gpuguard_prefix "${_gpuguard_prefix}/../../.." ABSOLUTE)
set(gpuguard_PRELOAD "${_gpuguard_prefix}/lib/libgpuguard.so")
if(NOT TARGET gpuguard::gpuguard)
  add_executable(gpuguard::gpuguard IMPORTED)
  set_target_properties(gpuguard::gpuguard PROPERTIES
    IMPORTED_LOCATION "${_gpuguard_prefix}/bin/gpuguard")
  add_library(gpuguard::header INTERFACE IMPORTED)
  set_target_properties(gpuguard::header PROPERTIES
    INTERFACE_INCLUDE_DIRECTORIES "${_gpuguard_prefix}/include")
endif()
unset(_gpuguard_prefix)
