# Runs first in a wheel build: finds the CUDA compiler that pip installed for it, and stops early
# if the system lacks what pip cannot supply.
execute_process(COMMAND "${Python_EXECUTABLE}" -c "import sys; print(*sys.path, sep=';', end='')"
  OUTPUT_VARIABLE python_path)
find_program(GPUGUARD_NVCC nvcc PATHS ${python_path} PATH_SUFFIXES nvidia/cu13/bin NO_DEFAULT_PATH)

foreach(header elfutils/libdw.h jansson.h libiberty/demangle.h libunwind.h lz4.h uthash.h zstd.h)
  find_file(GPUGUARD_HEADER_${header} ${header})
  if(NOT GPUGUARD_HEADER_${header})
    message(FATAL_ERROR "Building gpuguard from source needs ${header}. Install a built wheel, which "
      "needs nothing, or on Debian or Ubuntu run:\n  sudo apt-get install build-essential libdw-dev "
      "libjansson-dev libiberty-dev liblz4-dev libunwind-dev libzstd-dev uthash-dev")
  endif()
endforeach()
