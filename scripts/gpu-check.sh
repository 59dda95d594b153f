#!/usr/bin/env bash
# What `make gpu-check` runs on a real GPU: scripts/gpu-check.sh PROGRAM TEST_PROGRAM...
# BENCH is a folder with the peer, torch_peer.py, and cfgs in nets/. PYTHON has PyTorch for CUDA.
set -euo pipefail
cd "$(dirname "$0")/.."
PROGRAM=$(realpath "$1")
TESTS=("${@:2}")
BENCH=${BENCH:-${NNC_SHARED:+$NNC_SHARED/bench}}
PYTHON=${PYTHON:-python3}
read -ra STAGES <<<"${STAGES:-suite sanitizer libraries benchmark}"

side_by_side() {
    xargs -L 1 -P "$(nproc)" "$@"
}

stage_suite() {
    NNC_ISA=cuda NNC_CUDA_CHECK=1 NNC_CUDA=$PROGRAM tests/run.sh "${TESTS[@]}" tests/cli/cuda.sh
}

# These tests give each buffer an allocation of its own, and between them launch every kernel.
stage_sanitizer() {
    local test tool
    for test in "${TESTS[@]}"; do
        [[ $test == */test_cuda_* || $test == */test_copy || $test == */test_resident ]] || continue
        for tool in memcheck racecheck; do
            echo --tool $tool "$test"
        done
    done | NNC_ISA=cuda CMOCKA_MESSAGE_OUTPUT=SUBUNIT side_by_side compute-sanitizer --error-exitcode 1 \
        --report-api-errors no --kernel-name-exclude regex='cudnn|cublas|cutlass|xmma|nvjet|gemm|gemv' |
        grep -vE '^(test|success): |COMPUTE-SANITIZER'
}

# Every cuDNN and cuBLASLt plan of real nets, against nnc's own kernel.
stage_libraries() {
    local cfg precision
    for cfg in cfg/*.cfg scripts/nets/*.cfg; do
        for precision in bf16 f32; do
            echo "$cfg" --precision $precision
        done
    done | NNC_CUDA_CHECK=1 side_by_side "$PROGRAM" bench --device cuda --batch 8 --seconds 0 2>&1 |
        awk '!/^train, batch/ { print; failed = 1 } END { exit failed }' # a fallback's notice is a failure
}

stage_benchmark() {
    wait "$compiling"
    "$PYTHON" scripts/benchmark.py run "$BENCH/nets" --peer "$BENCH/torch_peer.py" --python "$PYTHON" \
        --nnc "$PROGRAM" --jobs cuda --seconds 0.5 --json build/gpu-benchmark.json
}

"$PROGRAM" info cfg/resnet18.cfg --device cuda >/dev/null
if [[ ${STAGES[*]} == *benchmark* ]]; then
    [[ -f $BENCH/torch_peer.py ]] || { echo "BENCH must be a folder with torch_peer.py and nets/" >&2 && exit 2; }
    # torch.compile takes minutes. It fills its cache meanwhile, and is timed later on an idle GPU.
    printf '%s\n' "$BENCH"/nets/*.cfg | side_by_side "$PYTHON" "$BENCH/torch_peer.py" --modes compile --device cuda \
        --precision bf16 --seconds 0 >/dev/null &
    compiling=$!
fi
for stage in "${STAGES[@]}"; do
    echo "== $stage"
    "stage_$stage"
    echo "== $stage passed at $SECONDS s"
done
