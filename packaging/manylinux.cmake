# The toolchain that scripts/wheel installs: conda-forge's compilers and libraries, on glibc 2.28.
file(REAL_PATH "${CMAKE_CURRENT_LIST_DIR}/../build-wheel/conda" GPUGUARD_CONDA)
set(CMAKE_C_COMPILER "${GPUGUARD_CONDA}/bin/x86_64-conda-linux-gnu-gcc")
set(CMAKE_CXX_COMPILER "${GPUGUARD_CONDA}/bin/x86_64-conda-linux-gnu-g++")
set(CMAKE_C_STANDARD_INCLUDE_DIRECTORIES "${GPUGUARD_CONDA}/include")
set(CMAKE_PREFIX_PATH "${GPUGUARD_CONDA}")
set(CMAKE_EXE_LINKER_FLAGS_INIT "-pthread -Wl,-rpath-link,${GPUGUARD_CONDA}/lib")
# With an RPATH in place of a RUNPATH, NVIDIA's libraries would search gpuguard's folder too.
set(CMAKE_SHARED_LINKER_FLAGS_INIT "-pthread -Wl,--enable-new-dtags")
