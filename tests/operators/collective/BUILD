load("//tools/build:defs.bzl", "MPI_ONLY", "UNOPTIMIZED", "doppio_library", "if_mpi")

package(default_testonly = True)

doppio_library(
    name = "body",
    srcs = glob(["*.cc"]),
    copts = UNOPTIMIZED,
    deps = [
        "//operators",
        "//operators/collective",
        "//operators/collective:deferred",
        "//operators/sharding",
        "//tests/support",
    ],
)

# The tests of both devices, with the simulator as each rank's GPU.
cc_binary(
    name = "ranks",
    deps = [
        ":body",
        "//operators:operators_sim",
    ],
)

sh_test(
    name = "ranks_test",
    srcs = ["on_ranks.sh"],
    args = [
        "3",
        "$(rootpath :ranks)",
        "--gtest_brief",
    ],
    data = [":ranks"] + if_mpi(["@mpi//:mpirun"]),
    env = {"DOPPIO_REQUIRE_GPU": "1"},
    tags = ["block-network"],
    target_compatible_with = MPI_ONLY,
)

sh_test(
    name = "training_test",
    srcs = ["training_test.sh"],
    data = [
        "on_ranks.sh",
        "//examples",
        "//operators/collective:libdoppio_mpi.so",
        "//tests/tools:expect.sh",
        "//tests/tools:libfaulty_disk.so",
        "//tools:doppio",
    ] + if_mpi(["@mpi//:mpirun"]),
    tags = ["block-network"],
    target_compatible_with = MPI_ONLY,
)
