#!/usr/bin/env bash
# grad, training and checkpoints, through the command line.
set -euo pipefail
source tests/tools/expect.sh
doppio=$PWD/tools/doppio
example=$PWD/examples/dlrm
faulty_disk=$PWD/tests/tools/libfaulty_disk.so
cd "$TEST_TMPDIR"

# The example ends within 0.02 of the planted optimum on data that it has not seen.
"$example/train.sh" "$doppio" dlrm >log 2>&1 || fail "$(cat log)"
grep -A1 -E '^(best_)?loss:' log | tail -n 4 |
  awk '/^ / {v[n++] = $1} END {exit !(n == 2 && v[0] < v[1] + 0.02 && v[1] < 0.55)}' || fail "$(cat log)"
prints "iteration 600 of 600: loss 0." cat log
cd dlrm
data=(--batches=batches)
grad=(grad with_loss.pbtxt "--init_net=$example/init.pbtxt")

# With no inputs given, bench makes valid ones.
prints "over 3 runs" "$doppio" bench train.pbtxt --init_net=train_init.pbtxt --iter=3 --batch_size=9 --ids_per_example=4

prints "ok    user_table" "$doppio" "${grad[@]}" --input_file=unseen.npz --loss=loss --check
prints "user_table_grad_indices with" "$doppio" "${grad[@]}" --loss=loss --output_net=g.pb
refuses 'did you mean "loss"' "$doppio" "${grad[@]}" --loss=los --output_net=g.pb
refuses "will not be overwritten" "$doppio" "${grad[@]}" --loss=loss --output_net=with_loss.pbtxt
refuses "must be positive" "$doppio" "${grad[@]}" --loss=loss --optimizer=sgd --learning_rate=-1 --output_net=g.pb

# With Dropout in the net, any way of getting to an iteration gives the same file.
sed 's/^op { type: "Relu" input: "top".*/op { type: "Dropout" input: "top" output: ["top", "mask"] arg { name: "is_test" i: 0 } }/' \
  with_loss.pbtxt >dropout.pbtxt
"$doppio" grad dropout.pbtxt "${grad[2]}" --loss=loss --optimizer=rowwise_adagrad --learning_rate=0.05 --output_net=t.pb
train=(run t.pb --init_net=t_init.pb "${data[@]}")
"$doppio" "${train[@]}" --iter=7 --checkpoint=7.st 2>/dev/null
"$doppio" "${train[@]}" --iter=9 --checkpoint=9.st 2>/dev/null
resume=("${train[@]}" --iter=9 --checkpoint=c.st --resume)
cp 7.st c.st
"$doppio" "${resume[@]}" --threads=1
cmp c.st 9.st

# A kill or a full disk, at each point of a save, leaves the old checkpoint or the new one.
export ASAN_OPTIONS=${ASAN_OPTIONS:-}:verify_asan_link_order=0
for fault in kill full; do
  for ((point = 1; ; ++point)); do
    cp 7.st c.st
    if FAULT=$fault FAULT_AT=$point LD_PRELOAD=$faulty_disk "$doppio" "${resume[@]}" >out 2>&1; then break; fi
    cmp -s c.st 7.st || cmp c.st 9.st
    [[ $fault == kill ]] || prints "No space left" cat out
  done 2>/dev/null
  ((point > 15)) || fail "only $point points of a save were tried"
  cmp c.st 9.st
  [[ -z $(find . -name '*.part') ]] || fail "a temporary file is left after $fault"
done

# Ctrl-C saves. Job control keeps a background process from ignoring it.
set -m
"$doppio" "${train[@]}" --iter=1000000000 --checkpoint=stopped.st --checkpoint_every=50 2>out &
until [[ -e stopped.st ]]; do sleep 0.02; done
kill -INT $!
wait $! || [[ $? == 130 ]]
set +m
iteration=$(sed -n 's/^stopped after iteration \([0-9]*\);.*/\1/p' out)
"$doppio" "${train[@]}" --iter="$iteration" --checkpoint=straight.st 2>/dev/null
cmp stopped.st straight.st

"$doppio" "${resume[@]}" --output=top_w --output_file=finished.npy
refuses "no iteration is left" "$doppio" "${resume[@]}" --output_file=finished.npz
refuses "names it too" "$doppio" "${train[@]}" --checkpoint=same.safetensors --output_file=./same.safetensors
refuses "cannot write" "$doppio" "${train[@]}" --iter=1000000000 --output_file=absent/out.npz
refuses "is a flag of grad" "$doppio" "${train[@]}" --learning_rate=1
refuses "add --resume" "$doppio" "${train[@]}" --iter=9 --checkpoint=c.st
head -c -1 7.st >c.st
refuses "cut off" "$doppio" "${resume[@]}"
cp model.safetensors c.st
refuses "_moment" "$doppio" "${resume[@]}"

# A batch with a NaN in it stops the run, and the checkpoint stays good.
echo 'op { type: "ConstantFill" output: "dense" arg { name: "shape" ints: [512, 4] } arg { name: "value" f: nan } }' >nan.pbtxt
mkdir bad
cp batches/1.npz bad/1.npz
"$doppio" run nan.pbtxt --output_file=bad/2.npz
code=0
"$doppio" run t.pb --init_net=t_init.pb --input_file=unseen.npz --batches=bad --iter=5 --checkpoint=n.st \
  --checkpoint_every=1 2>out || code=$?
((code == 1)) || fail "exit code $code after a NaN"
prints '"loss" turned NaN or infinite in iteration 2' cat out
prints $'op 0 (FC)\nn.st keeps iteration 1' cat out
