#!/usr/bin/env bash
# Installs the frameworks that race.py times, each in its own environment. What is there stays.
# usage: tests/benchmarks/peers/setup.sh FOLDER
set -euo pipefail
peers=$(realpath -m "${1:?give the folder that is to hold the environments}")
cd "$(dirname "$(readlink -f "$0")")/../../.."
source tools/build/conda_env.sh
mkdir -p "$cache" "$peers"

install() {
  [[ -x $peers/$1/bin/python ]] ||
    "$(conda_program)" create --yes --quiet --prefix "$peers/$1" \
      --override-channels --channel conda-forge "${@:2}"
}
install caffe2 python=3.8 pytorch-cpu=1.10 'protobuf<3.21' numpy future six
install torch pytorch-cpu=2.14.1 numpy pip
install ort 'onnxruntime=1.26=*cpu' onnx numpy
"$peers/torch/bin/python" -m pip install --quiet --no-deps fbgemm-gpu-cpu==1.9.0

# Caffe2's MKL takes its fast kernels only if this function says that the CPU is Intel's.
echo 'int mkl_serv_intel_cpu_true(void) { return 1; }' |
  "${CC:-cc}" -shared -fPIC -x c - -o "$peers/mkl_on_any_cpu.so"
