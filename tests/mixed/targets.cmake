include("${CMAKE_CURRENT_LIST_DIR}/../sim/targets.cmake")
# tests/programs/ is included later, and has the functions that build a program.
cmake_language(DEFER CALL add_mixed_program)
function(add_mixed_program)
  set(source "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/mixed.cu")
  add_executable(program_mixed "${source}")
  add_sim_program("${source}" program_mixed)
  add_kernel_library(mixed)
endfunction()
