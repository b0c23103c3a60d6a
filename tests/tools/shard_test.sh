#!/usr/bin/env bash
# doppio shard, which needs no MPI. tests/operators/collective runs what it writes.
set -euo pipefail
source tests/tools/expect.sh
doppio=$PWD/tools/doppio
cd "$TEST_TMPDIR"

# model ROWS...: a table of 16 columns for each, all added up.
model() {
  local i=0 rows
  : >init.pbtxt
  echo 'op { type: "FC" input: ["x", "w", "b"] output: "sum" }' >net.pbtxt
  for rows; do
    echo "op { type: 'GaussianFill' output: 't$i' arg { name: 'shape' ints: [$rows, 16] } }" >>init.pbtxt
    echo "op { type: 'SparseLengthsSum' input: ['t$i', 'ids$i', 'n$i'] output: 'p$i' }
      op { type: 'Add' input: ['sum', 'p$i'] output: 'sum' }" >>net.pbtxt
    ((++i))
  done
  echo 'op { type: "XavierFill" output: "w" arg { name: "shape" ints: [16, 3] } }
    op { type: "ConstantFill" output: "b" arg { name: "shape" ints: 16 } }' >>init.pbtxt
  echo 'op { type: "AveragedLoss" input: "sum" output: "loss" }' >>net.pbtxt
  "$doppio" grad net.pbtxt --init_net=init.pbtxt --loss=loss --optimizer=adagrad --learning_rate=0.1 \
    --output_net=train.pb >/dev/null
}
shard=("$doppio" shard train.pb --init_net=train_init.pb)

# Tables of 4 TiB in all are placed without being made. No rank has over 5/8 of the bytes or the ids.
model $((1 << 34)) $((1 << 33)) $((1 << 32)) $((1 << 32))
"${shard[@]}" --ranks=2 --max_memory=64M >plan
prints "rank 0: 2621440.0 MiB with the optimizer's state, 122 ids a batch: t0, t3" cat plan
prints "rank 1: 1572864.0 MiB with the optimizer's state, 122 ids a batch: t1, t2" cat plan
prints "rank 4: no table" "${shard[@]}" --ranks=5 --output_folder=five

# Of tables alike in size, the one with most of the lookups is left alone.
model 100 100 100
sample=("--input=x,ids0,n0,ids1,n1,ids2,n2" "--input_dims=8,3;8;8;900;8;8;8"
  "--input_type=double;int64;int32;int64;int32;int64;int32")
prints "900 ids a batch: t1
rank 1: 0.0 MiB with the optimizer's state, 16 ids a batch: t0, t2" "${shard[@]}" --ranks=2 "${sample[@]}"

# A rank's init net makes its own tables, with the numbers of one process, and no others.
"$doppio" run train_2ranks/rank0_init.pb --output=t1,w --output_file=rank.safetensors
"$doppio" run train_init.pb --output=t1,w --output_file=alone.safetensors
cmp rank.safetensors alone.safetensors
refuses '"t0" is not a blob' "$doppio" run train_2ranks/rank0_init.pb --output=t0
refuses '"t1_moment" is not a blob' "$doppio" run train_2ranks/rank1_init.pb --output=t1_moment

refuses "needs --ranks" "${shard[@]}"
refuses "needs --init_net" "$doppio" shard train.pb --ranks=2
refuses "is one rank's net already" "$doppio" shard train_2ranks/rank0.pb --ranks=2
refuses "leave out --init_net" "$doppio" run train_2ranks --init_net=train_init.pb
echo 'op { type: "Load" output: "t0" arg { name: "db" s: "tables.minidb" } }' >load.pbtxt
refuses "give its tensors with --weights" "$doppio" shard train.pb --init_net=load.pbtxt --ranks=2
