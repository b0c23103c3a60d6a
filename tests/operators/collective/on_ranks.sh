#!/usr/bin/env bash
# usage: on_ranks.sh N COMMAND...
# mpirun for the tests: shared memory between the ranks, and any number of them on any machine.
set -euo pipefail
# mpirun listens on every interface, whatever it is told, so it gets none but the loopback one.
if (($(wc -l </proc/net/route) > 1)); then
  echo "These tests need Bazel's Linux sandbox, which keeps them off the network." >&2
  exit 1
fi
export HOME=$TEST_TMPDIR # Open MPI needs one, and reads settings from it
unset TEST_PREMATURE_EXIT_FILE # the ranks would all remove it
export ASAN_OPTIONS=${ASAN_OPTIONS:-}:detect_leaks=0 # Open MPI keeps memory to the end
exec "$TEST_SRCDIR/mpi/mpirun" --allow-run-as-root --oversubscribe --bind-to none \
  --mca pml ob1 --mca btl self,sm --mca mpi_yield_when_idle 1 -n "$@"
