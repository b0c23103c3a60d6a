#!/usr/bin/env bash
set -euo pipefail

# The page, less the collective operators unless their library is built.
expected() {
  local absent='^$'
  tools/doppio ops Allreduce >/dev/null 2>&1 ||
    absent='^(## |[[])((Allgather|Alltoall|Broadcast)(Gradient)?|Allreduce|LocalRows)($|[]])'
  awk -v absent="$absent" '/^## / {skips = $0 ~ absent} !skips && !(/^\[/ && $0 ~ absent)' docs/operators.md
}

if ! diff <(expected) <(tools/doppio ops --markdown); then
  echo "Update it: tools/bazel build --config=mpi //tools:doppio //operators/..."
  echo "           bazel-bin/tools/doppio ops --markdown >docs/operators.md"
  exit 1
fi
