#!/usr/bin/env bash
# The family as a library that the runner loads.
set -euo pipefail
source tests/tools/expect.sh
doppio=$PWD/tools/doppio
cd "$TEST_TMPDIR"

cat >net.pbtxt <<END
op { type: 'Conv' input: 'data' input: 'w' output: 'y' arg { name: 'kernel' i: 3 } }
op { type: 'Relu' input: 'y' output: 'y' }
END
cat >init.pbtxt <<END
op { type: 'ConstantFill' output: 'w' arg { name: 'shape' ints: [2, 3, 3, 3] } arg { name: 'value' f: 1 } }
op { type: 'ConstantFill' output: 'data' arg { name: 'shape' ints: [1, 3, 3, 3] } arg { name: 'value' f: 2 } }
END
prints "54" "$doppio" run net.pbtxt --init_net=init.pbtxt
refuses "Conv" "$doppio" grad net.pbtxt --init_net=init.pbtxt --loss=y --output_net=grad.pbtxt

# Only a net that needs the library loads it.
LD_DEBUG=files "$doppio" run init.pbtxt >loaded.txt 2>&1
prints libprotobuf cat loaded.txt
! grep -q 'libdnnl\|libdoppio_vision' loaded.txt || fail "it was loaded"

# Caffe2's speed_benchmark, as people call it.
prints "ImageRegion" "$doppio" bench --net net.pbtxt --init_net init.pbtxt --input data \
  --input_dims 1,3,8,8 --input_type float --warmup 2 --iter 3 --run_individual \
  --output y --output_folder out
[[ -s out/y.npy ]] || fail "no output"
echo "op { type: 'Cast' input: 'pixels' output: 'data' arg { name: 'to' i: 1 } }" | cat - net.pbtxt >bytes.pbtxt
prints "median" "$doppio" bench -net=bytes.pbtxt -init_net init.pbtxt -input pixels \
  -input_dims 2,3,8,8 -input_type uint8_t -iter 1 -run_individual=false -output y

# A copy of the runner is away from the libraries. It blames each operator that it then lacks on one.
mkdir alone
cp "$doppio" alone/doppio
names() { "$1" ops --json | grep -o '"name":"[A-Za-z0-9]*","devices"' | cut -d'"' -f4 | sort; }
for name in $(comm -13 <(names alone/doppio) <(names "$doppio")); do
  refuses "libdoppio_" alone/doppio ops "$name"
  alone/doppio ops "$name" 2>>complaints || true
done
[[ $(grep -c libdoppio_vision.so complaints) == 14 ]] || fail "$(cat complaints)"
