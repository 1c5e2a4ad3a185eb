# libgpuguard.so, and the device code that it embeds.
if(NOT CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|aarch64)$")
  message(FATAL_ERROR "gpuguard supports only x86-64 and aarch64 Linux, not ${CMAKE_SYSTEM_PROCESSOR}.")
endif()
enable_language(ASM)

set(embedded "${CMAKE_BINARY_DIR}/embedded")
file(MAKE_DIRECTORY "${embedded}")
file(GLOB kernel_headers CONFIGURE_DEPENDS kernels/*.h)

# Machine code for one chip runs on the later ones of its major version.
set(machine_code)
set(chips 75 80 90 100 120)
foreach(chip IN LISTS chips)
  list(APPEND machine_code -gencode=arch=compute_75,code=sm_${chip})
endforeach()
function(add_fatbin name)
  add_custom_command(OUTPUT "${embedded}/${name}.fatbin"
    COMMAND "${GPUGUARD_NVCC}" --fatbin --no-compress ${machine_code} ${ARGN}
            "${CMAKE_SOURCE_DIR}/kernels/${name}.cu" -o "${embedded}/${name}.fatbin"
    DEPENDS kernels/${name}.cu ${kernel_headers} VERBATIM)
endfunction()
add_fatbin(canary)
add_fatbin(scan)

# A CUDA 12 driver loads neither CUDA 13's machine code nor its PTX version. The kernels need nothing
# new, so their PTX is labelled as old, and ptxas confirms that the label is true.
function(add_old_ptx name version target)
  add_custom_command(OUTPUT "${embedded}/${name}.ptx"
    COMMAND "${GPUGUARD_NVCC}" --ptx -arch=compute_75 ${ARGN} "${CMAKE_SOURCE_DIR}/kernels/${name}.cu"
            -o "${embedded}/${name}.ptx"
    COMMAND sed -i -e "s/^[.]version .*/.version ${version}/" -e "s/^[.]target .*/.target ${target}/"
            "${embedded}/${name}.ptx"
    COMMAND "${GPUGUARD_NVCC}" --cubin -arch=sm_90 "${embedded}/${name}.ptx"
            -o "${embedded}/${name}-check.cubin"
    DEPENDS kernels/${name}.cu ${kernel_headers} VERBATIM)
endfunction()
add_old_ptx(canary 7.0 sm_60)
add_old_ptx(scan 7.8 sm_75)
add_old_ptx(hold 7.8 sm_90)
set(kernel_code canary.fatbin canary.ptx scan.fatbin scan.ptx hold.ptx)
list(TRANSFORM kernel_code PREPEND "${embedded}/")

# Patches cannot be loaded as PTX, so for CUDA 12 they need that toolkit's own assembler. Without it
# the files are empty. Their names are added to the list `cubins`.
function(add_cuda_12_patches cubins)
  find_program(GPUGUARD_PTXAS_12 ptxas NO_DEFAULT_PATH
    PATHS "${CMAKE_SOURCE_DIR}/.toolkit/cuda12/nvidia/cuda_nvcc/bin")
  add_old_ptx(access 7.8 sm_75 --keep-device-functions)
  foreach(chip IN LISTS chips)
    set(cubin "${embedded}/access-${chip}.cubin")
    set(command "${CMAKE_COMMAND}" -E touch "${cubin}")
    if(GPUGUARD_PTXAS_12)
      set(command "${GPUGUARD_PTXAS_12}" --compile-as-tools-patch -arch=sm_${chip}
        "${embedded}/access.ptx" -o "${cubin}")
    endif()
    add_custom_command(OUTPUT "${cubin}" COMMAND ${command} DEPENDS "${embedded}/access.ptx" VERBATIM)
    list(APPEND ${cubins} "${cubin}")
  endforeach()
  set(${cubins} ${${cubins}} PARENT_SCOPE)
endfunction()

# --thorough needs the Compute Sanitizer API's headers. Its library is opened at run time.
find_path(GPUGUARD_SANITIZER_INCLUDE sanitizer_patching.h
  HINTS "${GPUGUARD_CUDA_ROOT}/compute-sanitizer/include" "${GPUGUARD_CUDA_INCLUDE}"
        "${CMAKE_SOURCE_DIR}/.toolkit/packages/nvidia/cu13/include")
set(thorough_sources src/library/checks/thorough/absent.c)
if(GPUGUARD_SANITIZER_INCLUDE)
  set(thorough_sources check.c instrument.c sanitizer.c table.c embedded.S)
  list(TRANSFORM thorough_sources PREPEND src/library/checks/thorough/)
  target_include_directories(cuda_headers SYSTEM INTERFACE "${GPUGUARD_SANITIZER_INCLUDE}")
  add_fatbin(access --compile-as-tools-patch)
  add_fatbin(table_copy)
  add_fatbin(turn)
  add_fatbin(stack_top)
  add_old_ptx(turn 7.8 sm_75)
  add_old_ptx(table_copy 7.8 sm_75)
  add_old_ptx(stack_top 7.8 sm_75)
  set(thorough_code access.fatbin table_copy.fatbin table_copy.ptx stack_top.fatbin stack_top.ptx
    turn.fatbin turn.ptx)
  list(TRANSFORM thorough_code PREPEND "${embedded}/")
  add_cuda_12_patches(thorough_code)
  set_source_files_properties(src/library/checks/thorough/embedded.S PROPERTIES
    COMPILE_OPTIONS "-Wa,-I${embedded}"
    OBJECT_DEPENDS "${thorough_code}")
else()
  message(STATUS "Building without --thorough: sanitizer_patching.h was not found")
endif()

file(GLOB_RECURSE adapters CONFIGURE_DEPENDS src/adapters/*.py)
set_source_files_properties(src/library/hooks/embedded.S PROPERTIES
  COMPILE_OPTIONS "-Wa,-I${embedded};-Wa,-I${CMAKE_SOURCE_DIR}/src/adapters"
  OBJECT_DEPENDS "${kernel_code};${adapters}")

# Everything below the hooks, which the heap's own tests link as well.
set(core_folders base rewrite driver record stacks model heap/private heap evidence checks checks/*
  graphs pipeline)
list(TRANSFORM core_folders REPLACE ".+" "src/library/\\0/*.c")
file(GLOB core_sources CONFIGURE_DEPENDS ${core_folders})
list(FILTER core_sources EXCLUDE REGEX /checks/thorough/)
add_library(gpuguard_core STATIC ${core_sources} ${thorough_sources} src/library/hooks/embedded.S)
target_include_directories(gpuguard_core PUBLIC kernels src/library)
target_compile_options(gpuguard_core PUBLIC -fdata-sections) # see LARGE_TABLE
if(GPUGUARD_SANITIZE)
  target_compile_definitions(gpuguard_core PUBLIC GPUGUARD_CHECK_LOCKS)
endif()
# Linked statically and hidden, so that they do not stand in for the program's own.
foreach(name zstd lz4)
  find_library(GPUGUARD_LIB_${name} lib${name}.a)
  if(NOT GPUGUARD_LIB_${name})
    message(FATAL_ERROR "lib${name}.a was not found. On Debian or Ubuntu, run:\n"
      "  sudo apt-get install libzstd-dev liblz4-dev")
  endif()
endforeach()
target_link_libraries(gpuguard_core PUBLIC gpuguard_common cuda_headers ${CMAKE_DL_LIBS} pthread
  ${GPUGUARD_LIB_zstd} ${GPUGUARD_LIB_lz4})

# A child of vfork runs these on its parent's stack and never returns from them, which would leave
# AddressSanitizer's marks there.
set_source_files_properties(src/library/hooks/exec.c src/library/record/environment.c PROPERTIES
  COMPILE_OPTIONS -fno-sanitize=address)

# A launch passes through some thirty files, with the processor's caches cold, so the library is
# optimized as a whole. Tests that link its objects use their ordinary code.
if(NOT GPUGUARD_SANITIZE AND NOT CMAKE_CROSSCOMPILING AND CMAKE_C_COMPILER_ID STREQUAL GNU)
  set(as_a_whole -flto -ffat-lto-objects)
  set(in_one_piece -flto-partition=one) # torch_allocator.c names a static function in assembly
  target_compile_options(gpuguard_core PRIVATE ${as_a_whole})
  target_link_options(gpuguard_core INTERFACE $<$<STREQUAL:$<TARGET_PROPERTY:TYPE>,EXECUTABLE>:-fno-lto>)
endif()

file(GLOB hook_sources CONFIGURE_DEPENDS src/library/hooks/*.c src/library/frameworks/*.c)
add_library(gpuguard_library SHARED ${hook_sources} src/library/hooks/detour.S)
target_link_libraries(gpuguard_library PRIVATE gpuguard_core)
target_compile_options(gpuguard_library PRIVATE ${as_a_whole})
target_link_options(gpuguard_library PRIVATE ${as_a_whole} ${in_one_piece}
  "LINKER:--version-script=${CMAKE_SOURCE_DIR}/src/library/hooks/exports.map"
  LINKER:--exclude-libs,libzstd.a:liblz4.a LINKER:-Bsymbolic LINKER:-z,now LINKER:-z,nodelete
  LINKER:--sort-section=alignment)
set_target_properties(gpuguard_library PROPERTIES
  OUTPUT_NAME gpuguard
  LIBRARY_OUTPUT_DIRECTORY "${CMAKE_BINARY_DIR}/lib"
  LINK_DEPENDS "${CMAKE_SOURCE_DIR}/src/library/hooks/exports.map"
  BUILD_WITH_INSTALL_RPATH ON
  INSTALL_RPATH "$ORIGIN/gpuguard")
