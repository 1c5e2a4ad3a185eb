# Sourced from the repository root, after scripts/setup: puts its tools on the path.
CUDA_HOME=$(realpath .toolkit/cuda)
export CUDA_HOME PATH="$PWD/.venv/bin:$CUDA_HOME/bin:$PATH"

# --thorough opens this library at run time, and does not know where scripts/setup puts it.
if [[ -f .toolkit/packages/nvidia/cu13/lib/libsanitizer-public.so &&
  ! -d $CUDA_HOME/compute-sanitizer ]]; then
  export LD_LIBRARY_PATH=${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$PWD/.toolkit/packages/nvidia/cu13/lib
fi

has_gpu() {
  nvidia-smi -L >/dev/null 2>&1
}

# configure DIRECTORY [CMAKE OPTION...]
configure() {
  local options=(-S . -B "$@" --log-level=WARNING)
  [[ -f $1/CMakeCache.txt ]] || options+=(-G Ninja)
  if has_gpu; then options+=(-DGPUGUARD_TEST_ARCH=native); fi
  cmake "${options[@]}"
}
