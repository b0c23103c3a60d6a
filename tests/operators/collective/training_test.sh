#!/usr/bin/env bash
# The DLRM example on several ranks, through the command line: results, checkpoints and faults.
set -euo pipefail
source tests/tools/expect.sh
doppio=$PWD/tools/doppio
example=$PWD/examples/dlrm
on_ranks=$PWD/tests/operators/collective/on_ranks.sh
faulty_disk=$PWD/tests/tools/libfaulty_disk.so
cd "$TEST_TMPDIR"

# fails TEXT COMMAND...: like `refuses`, but mpirun adds lines of its own.
fails() {
  local output code=0
  output=$(timeout 60 "${@:2}" 2>&1) || code=$?
  [[ $code != 0 && $code != 124 && $output == *"$1"* ]] ||
    fail "${*:2}: exit code $code, expected $1 in: $output"
}

# close A B: two checkpoints have the same weights, within rounding.
weights=(user_table item_table ad_table bottom_w bottom_b top_w top_b logit_w logit_b user_table_moment)
for w in "${weights[@]}"; do
  echo "op { type: 'Sub' input: ['$w', 'saved_$w'] output: 'gap' }
    op { type: 'ReduceL1' input: 'gap' output: 'gap_$w' } external_output: 'gap_$w'" >>gaps.pbtxt
  echo "op { type: 'Copy' input: '$w' output: 'saved_$w' } external_output: 'saved_$w'" >>save.pbtxt
done
close() {
  "$doppio" run save.pbtxt --weights="$1" --output_file=saved.npz
  "$doppio" run gaps.pbtxt --weights="$2,saved.npz" >gaps 2>/dev/null
  awk -v want=${#weights[@]} '/^ / {n += $1 < 1e-4} END {exit n != want}' gaps || fail "$1 and $2: $(cat gaps)"
}

# No number of ranks but 1 divides 131 examples.
mkdir batches
sed 's/512/131/' "$example/clicks.pbtxt" >clicks.pbtxt
for i in 1 2 3; do "$doppio" run clicks.pbtxt --iter=$i --output_file=batches/$i.npz; done
cat "$example/model.pbtxt" "$example/loss.pbtxt" >net.pbtxt
"$doppio" grad net.pbtxt --init_net="$example/init.pbtxt" --loss=loss --optimizer=adam --learning_rate=0.01 \
  --output_net=train.pb
alone=("$doppio" run train.pb --init_net=train_init.pb --batches=batches)
# train N FLAG...
train() { "$on_ranks" "$1" "$doppio" run "train_$1ranks" --batches=batches --threads=1 "${@:2}"; }

"${alone[@]}" --iter=20 --checkpoint=alone.st 2>alone.log
for n in 1 2 3; do
  "$doppio" shard train.pb --init_net=train_init.pb --ranks=$n
  train $n --iter=20 --checkpoint=$n.st >out 2>log || fail "$(cat log)"
  close alone.st $n.st
  paste <(grep -o 'loss [0-9.]*' alone.log) <(grep -o 'loss [0-9.]*' log) |
    awk '{n += ($2 - $4)^2 < 1e-10} END {exit n != 20 || NR != 20}' || fail "$(cat alone.log log)"
  [[ $(grep -c '^loss:' out) == 1 ]] || fail "not one rank has printed: $(cat out)"
done
prints "click_probability: float32 [131, 1]" \
  "$doppio" run "$example/model.pbtxt" --weights=3.st --input_file=batches/1.npz

# One file, then three parts, then two, then one file again.
"${alone[@]}" --iter=5 --checkpoint=c.st 2>/dev/null
prints "resuming after iteration 5" train 3 --iter=10 --checkpoint=c.st --resume
prints "resuming after iteration 10" train 2 --iter=15 --checkpoint=c.st --resume
[[ $(echo c.st.parts-*/*) =~ ^[^\ ]*/15-rank0.safetensors\ [^\ ]*/15-rank1.safetensors$ ]] || fail "$(ls -R)"
prints "resuming after iteration 15" "${alone[@]}" --iter=20 --checkpoint=c.st --resume
close alone.st c.st
[[ -z $(compgen -G 'c.st.parts-*') ]] || fail "the parts are left"

# A rank dies, or its disk is full, at points of a save. The run resumes to the bits of 2.st.
export ASAN_OPTIONS=${ASAN_OPTIONS:-}:verify_asan_link_order=0
train 2 --iter=8 --checkpoint=k.st 2>/dev/null
resume=("$doppio" run train_2ranks --batches=batches --threads=1 --iter=20 --checkpoint=k.st --resume)
fails "rank 1 with PID" "$on_ranks" 1 "${resume[@]}" : -n 1 env FAULT=kill FAULT_AT=3 LD_PRELOAD="$faulty_disk" "${resume[@]}"
fails "rank 0: " "$on_ranks" 1 env FAULT=full FAULT_AT=3 LD_PRELOAD="$faulty_disk" "${resume[@]}" : -n 1 "${resume[@]}"
prints "resuming after iteration 8" "$on_ranks" 2 "${resume[@]}"
for part in 20-rank{0,1}.safetensors; do cmp k.st.parts-*/"$part" 2.st.parts-*/"$part"; done
[[ $(find k.st.parts-* -type f | wc -l) == 2 ]] || fail "an interrupted save has left files"

# A signal to mpirun saves on all ranks.
"$on_ranks" 2 "$doppio" run train_2ranks --batches=batches --threads=1 --iter=1000000000 \
  --checkpoint=s.st --checkpoint_every=1 >out 2>&1 &
until [[ -e s.st ]]; do
  kill -0 $! || fail "$(cat out)"
  sleep 0.05
done
kill -USR1 $!
wait $! || true
iteration=$(sed -n 's/^stopped after iteration \([0-9]*\);.*/\1/p' out)
prints "resuming after iteration $iteration of" "${alone[@]}" --iter=1 --checkpoint=s.st --resume

# Only the rank that has the table meets the bad id.
mkdir bad
cp batches/1.npz bad
sed 's/"max" i: 49/"max" i: 99/' clicks.pbtxt >bad.pbtxt
"$doppio" run bad.pbtxt --output_file=bad/2.npz
run=("$doppio" run train_2ranks --threads=1 --iter=9)
fails 'indices "user" has' "$on_ranks" 2 "${run[@]}" --batches=bad

# Ranks that disagree.
good=("${run[@]}" --batches=batches)
fails "rank 1 is reading 2 batch files" "$on_ranks" 1 "${good[@]}" : -n 1 "${run[@]}" --batches=bad
fails "rank 1 is set for 8 iterations" "$on_ranks" 1 "${good[@]}" : -n 1 "${good[@]}" --iter=8
fails 'rank 1 is starting from "bottom_b"' "$on_ranks" 1 "${good[@]}" : -n 1 "${good[@]}" --weights=2.st
mkdir elsewhere
fails "not the same on all ranks" "$on_ranks" 1 "${good[@]}" --checkpoint=e.st : -n 1 "${good[@]}" --checkpoint=elsewhere/e.st
fails "has nets for \`mpirun -n 2\`, not for 3" "$on_ranks" 3 "${good[@]}"
cp train_3ranks/rank1.pb train_2ranks
fails "rank 1: train_2ranks/rank1.pb does not belong" "$on_ranks" 2 "${good[@]}"
