#!/usr/bin/env bash
# Trains a model whose tables are on four GPUs. The backward pass and the updates of each table run
# where the table is. With --device=cuda it all runs on one GPU, and with no GPU on the CPU.
# usage: examples/sharded/train.sh DOPPIO NEW_FOLDER STEPS [flags for run]
set -euo pipefail
doppio=$(realpath "$1")
here=$(dirname "$(realpath "$0")")
mkdir "$2" "$2/batches"
cd "$2"

for ((batch = 1; batch <= $3 && batch <= 100; ++batch)); do
  "$doppio" run "$here/../dlrm/clicks.pbtxt" --iter="$batch" --output_file="batches/$batch.npz"
done
"$doppio" grad "$here/model.pbtxt" --init_net="$here/init.pbtxt" --loss=loss \
  --optimizer=rowwise_adagrad --learning_rate=0.1 --output_net=train.pbtxt
"$doppio" run train.pbtxt --init_net=train_init.pbtxt --batches=batches --iter="$3" \
  --checkpoint=model.safetensors "${@:4}"
