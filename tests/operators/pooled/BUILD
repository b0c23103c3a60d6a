load("//tools/build:defs.bzl", "doppio_test")

doppio_test(
    name = "pooled_test",
    srcs = glob(["*.cc"]),
    cuda_deps = ["//operators/pooled"],
    deps = [
        "//core/io",
        "//operators/pooled",
    ],
)

sh_test(
    name = "sharded_test",
    srcs = ["sharded_test.sh"],
    data = [
        "//examples",
        "//examples/sharded",
        "//tests/cuda_sim:doppio",
    ],
)
