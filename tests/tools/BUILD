load("//tools/build:defs.bzl", "if_mpi")

exports_files(
    ["expect.sh"],
    visibility = ["//tests:__subpackages__"],
)

sh_test(
    name = "cli_test",
    srcs = ["cli_test.sh"],
    data = [
        "expect.sh",
        "//examples",
        "//tools:doppio",
    ],
)

sh_test(
    name = "catalogue_test",
    srcs = ["catalogue_test.sh"],
    data = [
        "//docs:operators.md",
        "//tools:doppio",
    ] + if_mpi(["//operators/collective:libdoppio_mpi.so"]),
)

sh_test(
    name = "bazel_wrapper_test",
    srcs = ["bazel_wrapper_test.sh"],
    data = [
        "expect.sh",
        "//:environment.yml",
        "//tools:bazel",
        "//tools/build:conda_env.sh",
    ],
)

sh_test(
    name = "training_test",
    srcs = ["training_test.sh"],
    data = [
        "expect.sh",
        ":libfaulty_disk.so",
        "//examples",
        "//tools:doppio",
    ],
)

sh_test(
    name = "shard_test",
    srcs = ["shard_test.sh"],
    data = [
        "expect.sh",
        "//tools:doppio",
    ],
)

cc_binary(
    name = "libfaulty_disk.so",
    srcs = ["faulty_disk.cc"],
    linkshared = True,
    visibility = ["//tests:__subpackages__"],
)

sh_test(
    name = "inspect_test",
    srcs = ["inspect_test.sh"],
    data = [
        "expect.sh",
        "//examples",
        "//examples/plugin:libsoftsign.so",
        "//examples/plugin:sources",
        "//tools:doppio",
    ],
)

sh_test(
    name = "convert_test",
    srcs = ["convert_test.sh"],
    data = [
        "expect.sh",
        "//tools:doppio",
    ],
)
