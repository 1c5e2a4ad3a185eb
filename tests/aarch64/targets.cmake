# For a cross build: BUILD/emulated is a build tree for pytest, whose programs start under qemu-user.
if(NOT CMAKE_CROSSCOMPILING_EMULATOR)
  return()
endif()
include("${CMAKE_CURRENT_LIST_DIR}/../sim/targets.cmake")
target_sources(sim_driver PRIVATE "${CMAKE_CURRENT_LIST_DIR}/mappings.c")

set(launcher "${PROJECT_BINARY_DIR}/launcher")
list(JOIN CMAKE_CROSSCOMPILING_EMULATOR "\",\"" emulator_words)
add_custom_command(OUTPUT "${launcher}"
  COMMAND cc -static -O1 -D_GNU_SOURCE "-DEMULATOR=\"${emulator_words}\"" -o "${launcher}"
    "${CMAKE_CURRENT_LIST_DIR}/launcher.c"
  DEPENDS "${CMAKE_CURRENT_LIST_DIR}/launcher.c" VERBATIM)
add_custom_target(emulated ALL
  COMMAND "${CMAKE_CURRENT_LIST_DIR}/make-tree" "${PROJECT_BINARY_DIR}"
  DEPENDS "${launcher}" VERBATIM)
add_dependencies(emulated gpuguard gpuguard_library sim_programs driver_rules)
