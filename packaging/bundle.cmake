# Copies the libraries that glibc does not supply into `folder`, with their licence notices.
# Run as a script, with `shared` (the program's), `unwind` (the library's) and `compiled_in`.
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
  patch(--set-rpath "$ORIGIN" "${folder}/${name}")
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

set(readme "gpuguard comes with parts of these packages. Their notices are beside this file, and\n"
  "`apt-get source PACKAGE=VERSION` on the system that built it gives their source.\n\n")
foreach(file IN LISTS shared indirect unwind unwind_needs compiled_in)
  file(REAL_PATH "${file}" file)
  string(REGEX REPLACE "^/usr" "*" pattern "${file}")
  execute_process(COMMAND dpkg-query --search "${pattern}" OUTPUT_VARIABLE owner ERROR_QUIET)
  string(REGEX MATCH "^[^:]+" package "${owner}")
  if(EXISTS "/usr/share/doc/${package}/copyright")
    file(COPY_FILE "/usr/share/doc/${package}/copyright" "${folder}/licenses/${package}")
    execute_process(COMMAND dpkg-query --show "${package}" OUTPUT_VARIABLE version)
    list(APPEND readme "${version}")
  else()
    message(WARNING "Found no licence notice for ${file}. Add one before you distribute the result.")
  endif()
endforeach()
file(GLOB texts /usr/share/common-licenses/*GPL-[23]*)
file(COPY ${texts} DESTINATION "${folder}/licenses")
list(REMOVE_DUPLICATES readme)
file(WRITE "${folder}/licenses/README" ${readme})
