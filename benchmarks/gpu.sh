#!/usr/bin/env bash
# Tests, sanitizes and benchmarks on a GPU, with no network. It needs torch, nvcc, cmake, ninja,
# pytest, pytest-xdist and hypothesis. Logs go to $OUT.
#   benchmarks/gpu.sh [test] [bench] [sanitize] [variants] [rivals]     all five by default
#   DEVICE=cpu benchmarks/gpu.sh                                        a rehearsal without a GPU
# Every run first builds what is out of date. A stage is stopped in time for the build and that stage
# to fit 10 minutes. Each reports as it goes, with what matters most first.
set -uo pipefail
cd "$(dirname "$0")/.."
out="${OUT:-out}"
mkdir -p "$out"
export DEVICE="${DEVICE:-cuda}" PYTHONUNBUFFERED=1
export PYTHONPATH="$PWD/python${PYTHONPATH:+:$PYTHONPATH}"

# This is setup.py's work, without its need for a new setuptools.
stage_build() {
  local folder="${GRIDWARP_BUILD_DIR:-build/gpu}"
  cmake -GNinja -S. -B "$folder" -DGRIDWARP_PYTHON=ON &&
    cmake --build "$folder" &&
    cmake --install "$folder" --prefix python/gridwarp &&
    python -c "import gridwarp"
}

# OpInfo and opcheck would need expecttest.
stage_test() {
  local files
  readarray -t files < <(
    { printf 'tests/ops/test_%s.py\n' stock_parity resize properties attention cuda options eager && ls tests/{ops,compat,patch,toolchain}/test_*.py; } |
      awk '!seen[$0]++ && !/opinfo|cuda_toolchain|test_glue|test_install|test_deployment/')
  GRIDWARP_TEST_EXAMPLES="${GRIDWARP_TEST_EXAMPLES:-100}" OMP_NUM_THREADS=2 \
    python -m pytest -v --tb=short --numprocesses "$(nproc)" --continue-on-collection-errors \
    "${files[@]}" -k "($DEVICE or cuda) and not opcheck"
}

stage_sanitize() {
  local short=(python -m pytest -q tests/ops/test_{properties,resize,attention}.py)
  short+=(-k "($DEVICE or cuda) and (values_and_gradients or repeat)")
  # Torch's allocator would hide a read past a tensor inside one of its large blocks.
  export GRIDWARP_TEST_EXAMPLES=8 PYTORCH_NO_CUDA_MEMORY_CACHING=1
  [ "$DEVICE" = cuda ] || { "${short[@]}"; return; }
  printf '%s\n' memcheck racecheck synccheck |
    xargs -P 3 -I {} compute-sanitizer --tool {} --error-exitcode 1 "${short[@]}"
}

tables() { python -m benchmarks.cuda.timings "$@" --device "$DEVICE" ${ONLY:+--only $ONLY}; }
stage_bench() { tables stock warps attention; }
stage_variants() { tables variants; }
stage_rivals() { tables past_cache rivals; }

export -f tables stage_{build,test,sanitize,bench,variants,rivals}
[ $# -gt 0 ] || set -- test bench sanitize variants rivals
limit=570 status=0
for stage in build "$@"; do
  timeout --kill-after 10 "$limit" bash -c "set -o pipefail; stage_$stage" >"$out/$stage.log" 2>&1
  case $? in
    0) result=passed ;;
    124 | 137) result="STOPPED after $limit s" status=1 ;;
    *) result=FAILED status=1 ;;
  esac
  grep -v -E 'PASSED|SKIPPED|^tests/|^\[[0-9]|^$' "$out/$stage.log" | tail -n 60
  echo "== $stage $result, at $SECONDS s"
  if [ "$stage" = build ]; then
    [ "$result" = passed ] || break
    limit=$((SECONDS < limit ? limit - SECONDS : 1))
  fi
done
exit "$status"
