# Sourced from the repository root, after scripts/setup: puts its tools on the path.
CUDA_HOME=$(realpath .toolkit/cuda)
export CUDA_HOME PATH="$PWD/.venv/bin:$CUDA_HOME/bin:$PATH"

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
