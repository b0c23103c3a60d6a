# libFuzzer, for tools/fuzz. Building and testing do not need it.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - compiler-rt22=22.1.0
