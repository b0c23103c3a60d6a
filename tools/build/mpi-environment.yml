# Open MPI, for --config=mpi. It is installed when a target that needs it is first built.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - openmpi=5.0.11
