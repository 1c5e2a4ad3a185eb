# The gpuguard program: diagnosis, renderers and commands.
foreach(name dw elf jansson iberty)
  find_library(GPUGUARD_LIB_${name} ${name})
  if(NOT GPUGUARD_LIB_${name})
    message(FATAL_ERROR "lib${name} was not found. On Debian or Ubuntu, run:\n"
      "  sudo apt-get install libdw-dev libjansson-dev libiberty-dev libunwind-dev uthash-dev")
  endif()
endforeach()

# Each folder is a static library, so that the unit tests can link it.
function(gpuguard_folder_library folder)
  file(GLOB sources CONFIGURE_DEPENDS src/program/${folder}/*.c)
  add_library(gpuguard_${folder} STATIC ${sources})
  target_include_directories(gpuguard_${folder} PUBLIC src/program)
  target_link_libraries(gpuguard_${folder} PUBLIC ${ARGN})
endfunction()

gpuguard_folder_library(diagnose gpuguard_common
  ${GPUGUARD_LIB_dw} ${GPUGUARD_LIB_elf} ${GPUGUARD_LIB_jansson} ${GPUGUARD_LIB_iberty})
gpuguard_folder_library(report gpuguard_diagnose)
gpuguard_folder_library(process gpuguard_report)
gpuguard_folder_library(replay gpuguard_report cuda_headers ${CMAKE_DL_LIBS})
gpuguard_folder_library(explain gpuguard_replay gpuguard_process)

file(GLOB cli_sources CONFIGURE_DEPENDS src/program/cli/*.c)
add_executable(gpuguard ${cli_sources})
target_link_libraries(gpuguard PRIVATE gpuguard_explain)
set_target_properties(gpuguard PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin"
  INSTALL_RPATH "$ORIGIN/../lib/gpuguard"
  BUILD_WITH_INSTALL_RPATH ON)
