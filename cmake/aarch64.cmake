# A toolchain file for building on x86-64 for aarch64. `scripts/setup --aarch64` installs what it
# needs. The host's CUDA toolkit serves, since only its headers and device code go into gpuguard.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_C_COMPILER aarch64-linux-gnu-gcc)
set(CMAKE_CXX_COMPILER aarch64-linux-gnu-g++)
get_filename_component(CMAKE_SYSROOT "${CMAKE_CURRENT_LIST_DIR}/../.toolkit/aarch64" REALPATH)
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)

# Return addresses are signed, as they are in newer distributions' own packages.
set(CMAKE_C_FLAGS_INIT -mbranch-protection=standard)

# qemu's own signing algorithm is many times faster than the architecture's.
set(CMAKE_CROSSCOMPILING_EMULATOR qemu-aarch64 -cpu max,pauth-impdef=on,sve=off -L "${CMAKE_SYSROOT}")
