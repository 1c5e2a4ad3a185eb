# Copies the libraries that glibc does not supply into `folder`, with their licence notices.
# Run as a script, with `shared` (the program's), `unwind` (the library's) and `compiled_in`.
# `conda` is the conda environment that some of them come from, if there is one.
cmake_minimum_required(VERSION 3.22)
find_program(patchelf patchelf)
if(NOT patchelf OR NOT unwind)
  message(FATAL_ERROR "Bundling needs patchelf and libunwind. On Debian or Ubuntu, run:\n"
    "  sudo apt-get install patchelf libunwind8")
endif()

function(patch)
  execute_process(COMMAND "${patchelf}" ${ARGN} COMMAND_ERROR_IS_FATAL ANY
    OUTPUT_VARIABLE output OUTPUT_STRIP_TRAILING_WHITESPACE)
  set(patch_output "${output}" PARENT_SCOPE)
endfunction()

function(dependencies result)
  file(GET_RUNTIME_DEPENDENCIES LIBRARIES ${ARGN} RESOLVED_DEPENDENCIES_VAR found
    PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|m|dl|rt|pthread|gcc_s)\\.so")
  set(${result} ${found} PARENT_SCOPE)
endfunction()

function(copy_library source name)
  file(REAL_PATH "${source}" source)
  file(COPY_FILE "${source}" "${folder}/${name}")
  file(CHMOD "${folder}/${name}" PERMISSIONS OWNER_READ OWNER_WRITE GROUP_READ WORLD_READ)
  patch(--force-rpath --set-rpath "$ORIGIN" "${folder}/${name}")
endfunction()

file(REMOVE_RECURSE "${folder}")
file(MAKE_DIRECTORY "${folder}/licenses")
dependencies(indirect ${shared})
foreach(library IN LISTS shared indirect unwind)
  patch(--print-soname "${library}")
  copy_library("${library}" "${patch_output}")
endforeach()

# These are loaded into the user's process. Under their own names they would stand in for the
# program's copies: Python's lzma module would get ours.
dependencies(unwind_needs "${unwind}")
foreach(library IN LISTS unwind_needs)
  get_filename_component(name "${library}" NAME)
  copy_library("${library}" "gpuguard-${name}")
  patch(--set-soname "gpuguard-${name}" "${folder}/gpuguard-${name}")
  patch(--replace-needed "${name}" "gpuguard-${name}" "${folder}/libunwind.so.8")
endforeach()

include("${CMAKE_CURRENT_LIST_DIR}/notices.cmake")
write_notices("${folder}/licenses" ${shared} ${indirect} ${unwind} ${unwind_needs} ${compiled_in})
