# Bazel stands apart because its package fixes an older protobuf than Doppio's. Version 9 cannot
# build without downloading modules from a registry, and conda-forge's version 8 does not install.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - bazel=7.7.1
  - openjdk=21
