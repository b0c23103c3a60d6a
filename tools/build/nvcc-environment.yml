# The host compiler of .cu files, for --config=cuda: nvcc 13 cannot parse the headers of GCC 16.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - gxx_impl_linux-64=15.3.0
  - sysroot_linux-64=2.28
