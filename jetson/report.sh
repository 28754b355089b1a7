#!/usr/bin/env bash
# Runs the GPU tests and benchmarks on this device, and writes jetson-report.md.
# Arguments are further models to verify and time.
set -uo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
bin=${FOVEATE_PREFIX:-/opt/foveate}/bin
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
status=0

section() {
    printf '\n## %s\n\n```\n' "$1"
    "${@:2}" 2>&1 || status=1
    printf '```\n'
}

"$bin/pip" install --quiet --target "$scratch/pytest" pytest || exit 1
{
    echo "# foveate on $(uname -m), $(date -u +%F)"
    section Versions "$bin/foveate" doctor
    section 'GPU tests' env PYTHONPATH="$scratch/pytest${PYTHONPATH:+:$PYTHONPATH}" "$bin/python" -m pytest -p no:cacheprovider "$root/tests/engines/test_gpu.py"
    section Demo "$bin/foveate" demo -o "$scratch/demo"
    for model in potholes "$@"; do
        section "$model: verify" "$bin/foveate" verify "$model" --images "${FOVEATE_IMAGES:-$scratch/demo/flight}"
        section "$model: one image" "$bin/foveate" bench "$model"
        section "$model: batch of 8" "$bin/foveate" bench "$model" --batch 8
    done
} > jetson-report.md
echo 'Wrote jetson-report.md'
exit $status
