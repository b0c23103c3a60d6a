#!/usr/bin/env bash
# examples/sharded on the simulator's four devices gives the weights that one device does.
set -euo pipefail
doppio=tests/cuda_sim/doppio
train() { examples/sharded/train.sh "$doppio" "$TEST_TMPDIR/$1" "${@:2}"; }

# The third step is the first with CUDA graphs.
train one 4 --device=cuda --nooptimize
train four 4
cmp "$TEST_TMPDIR"/{one,four}/model.safetensors

# All four devices took part, and every table has learned.
train early 1
cd "$TEST_TMPDIR"
doppio=$OLDPWD/$doppio
ran=$("$doppio" bench four/train.pbtxt --init_net=four/train_init.pbtxt --batches=early/batches \
  --iter=1 --warmup=0 --run_individual)
for device in 0 1 2 3; do grep -q "TableLookups.*cuda:$device\|cuda:$device.*TableLookups" <<<"$ran"; done
for table in {appeal,user,item,ad}_table; do
  echo "op { type: 'Copy' input: '$table' output: 'y' }" >copy.pbtxt
  for run in early four; do
    "$doppio" run copy.pbtxt --weights=$run/model.safetensors --output_file=$run.npy
  done
  if cmp -s early.npy four.npy; then exit 1; fi
done
