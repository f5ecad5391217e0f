#!/usr/bin/env bash
# Tests, sanitizes and benchmarks on a GPU, with no network. It needs torch, nvcc, cmake, ninja,
# scipy, pytest, pytest-xdist and hypothesis. docs/cuda.md describes the stages.
#   benchmarks/gpu.sh             build, check and glance, in under 8 minutes together
#   benchmarks/gpu.sh STAGE...    build, and any of check, glance, test, bench, sanitize, variants and
#                                 rivals. Each is stopped in time to fit 10 minutes with the build
# Logs go to $OUT. NO_BUILD=1 takes gridwarp as it is, and ONLY names the workloads to time.
set -uo pipefail
cd "$(dirname "$0")/.."
out="${OUT:-out}"
mkdir -p "$out"
export PYTHONUNBUFFERED=1 PYTHONPATH="$PWD/python${PYTHONPATH:+:$PYTHONPATH}"

# This is setup.py's work, without its need for a new setuptools.
stage_build() {
  local folder="${GRIDWARP_BUILD_DIR:-build/gpu}"
  if [ -z "${NO_BUILD:-}" ]; then
    cmake -GNinja -S. -B "$folder" -DGRIDWARP_PYTHON=ON
    cmake --build "$folder"
    cmake --install "$folder" --prefix python/gridwarp
  fi
  # Without a GPU every test would be skipped, and its stage would pass.
  python -c "import gridwarp; gridwarp.patch(cuda=True)"
}

# Takes the number of random calls for a test, and then pytest's arguments.
tests() {
  GRIDWARP_TEST_EXAMPLES="${GRIDWARP_TEST_EXAMPLES:-$1}" OMP_NUM_THREADS=2 OMP_WAIT_POLICY=passive \
    python -m pytest -v --tb=short --numprocesses "$(nproc)" "${@:2}"
}

stage_check() {
  tests 30 tests/ops/test_{cuda,stock_parity,properties,resize,attention}.py \
    -k "test_cuda or cuda and (stock_parity or values_and_gradients) and not scalar"
}

# OpInfo and opcheck would need expecttest.
stage_test() {
  tests 100 -k "cuda and not opcheck" $(
    grep -l -E 'needs_cuda|^def test.*\b(device|kernels)\b' tests/{ops,compat,patch,toolchain}/test_*.py | grep -v opinfo)
}

stage_sanitize() {
  # Torch's allocator would hide a read past a tensor inside one of its large blocks.
  export GRIDWARP_TEST_EXAMPLES="${GRIDWARP_TEST_EXAMPLES:-8}" PYTORCH_NO_CUDA_MEMORY_CACHING=1
  printf '%s\n' memcheck racecheck synccheck |
    xargs -P 3 -I {} compute-sanitizer --tool {} --error-exitcode 1 \
      python -m pytest -q tests/ops/test_{cuda,properties,resize,attention}.py \
      -k "cuda and (values_and_gradients or every_operator)"
}

tables() { python -m benchmarks.cuda.timings "$@" ${ONLY:+--only $ONLY}; }
stage_glance() {
  ONLY="${ONLY:-video_frame features features_nhwc triplane registration}" \
    tables stock resizes attention --dtypes float32
}
stage_bench() { tables stock resizes attention; }
stage_variants() { tables variants; }
stage_rivals() { tables past_cache rivals; }

export -f tests tables stage_{build,check,glance,test,sanitize,bench,variants,rivals}
status=0

run_stage() {
  local stage=$1 limit=$(($2 > 1 ? $2 : 1)) result=passed
  timeout --kill-after 5 "$limit" bash -e -o pipefail -c "stage_$stage" >"$out/$stage.log" 2>&1
  case $? in
    0) ;;
    124 | 137) result="STOPPED after $limit s" status=1 ;;
    *) result=FAILED status=1 ;;
  esac
  grep -v -E 'PASSED|SKIPPED|^tests/|^-- |^\[[0-9]|^$' "$out/$stage.log" | tail -n 60
  echo "== $stage $result, at $SECONDS s"
}

budget=${STAGE_SECONDS:-$(($# > 0 ? 570 : 460))}
run_stage build "$budget"
[ "$status" = 0 ] || exit 1
left=$((budget - SECONDS))
if [ $# = 0 ]; then
  # The timings get their turn even if the checks are slow.
  run_stage check $((left * 2 / 3))
  run_stage glance $((budget - SECONDS))
fi
for stage; do run_stage "$stage" "$left"; done
exit "$status"
