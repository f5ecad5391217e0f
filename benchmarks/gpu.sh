#!/usr/bin/env bash
# Builds, tests, sanitizes and benchmarks on a GPU, with no network. It needs torch, nvcc, cmake,
# ninja, pybind11, pytest and hypothesis. Logs go to $OUT.
#   benchmarks/gpu.sh [build] [test] [sanitize] [bench]     all four by default
#   DEVICE=cpu benchmarks/gpu.sh                            a rehearsal without a GPU
set -uo pipefail
cd "$(dirname "$0")/.."
device="${DEVICE:-cuda}"
out="${OUT:-out}"
mkdir -p "$out"
export PYTHONPATH="$PWD/python${PYTHONPATH:+:$PYTHONPATH}"
export GRIDWARP_BUILD_DIR="${GRIDWARP_BUILD_DIR:-$PWD/build/gpu}"

stage_build() { python setup.py build_ext --inplace; }

# One process per file, side by side.
stage_test() {
  printf 'tests/test_%s.py\n' properties resize stock_parity hard_inputs non_finite errors \
    autograd toolchain compat cuda |
    GRIDWARP_TEST_EXAMPLES="${GRIDWARP_TEST_EXAMPLES:-100}" OMP_NUM_THREADS=2 \
      xargs -P "$(nproc)" -I {} timeout 240 python -m pytest -q --tb=short -rf {} -k "$device or cuda"
}

stage_sanitize() {
  local short=(python -m pytest -q tests/test_properties.py tests/test_resize.py)
  short+=(-k "($device or cuda) and (values_and_gradients or repeat)")
  # Torch's allocator would hide a read past a tensor inside one of its large blocks.
  export GRIDWARP_TEST_EXAMPLES=8 PYTORCH_NO_CUDA_MEMORY_CACHING=1
  [ "$device" = cuda ] || { "${short[@]}"; return; }
  printf '%s\n' memcheck racecheck synccheck |
    xargs -P 3 -I {} timeout 90 compute-sanitizer --tool {} --error-exitcode 1 "${short[@]}"
}

stage_bench() { python benchmarks/gpu.py --device "$device" ${ONLY:+--only $ONLY}; }

[ $# -gt 0 ] || set -- build test sanitize bench
status=0
for stage in "$@"; do
  if ("stage_$stage") >"$out/$stage.log" 2>&1; then result=passed; else result=FAILED status=1; fi
  tail -n 25 "$out/$stage.log"
  echo "== $stage $result at $SECONDS s"
  [ "$stage $result" != "build FAILED" ] || break
done
exit "$status"
