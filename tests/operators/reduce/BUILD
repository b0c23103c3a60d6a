load("//tools/build:defs.bzl", "doppio_cuda_library", "doppio_library", "doppio_test")

doppio_test(
    name = "reduce_test",
    srcs = [
        "large_test.cc",
        "reduce_test.cc",
    ],
    cuda_deps = ["//operators/reduce"],
    deps = ["//operators/reduce"],
)

doppio_library(
    name = "cuda_sum_hook",
    hdrs = ["cuda_sum.h"],
    deps = ["//core:tensor"],
)

doppio_cuda_library(
    name = "cuda_sum",
    srcs = ["cuda_sum.cu"],
    deps = [":cuda_sum_hook"],
)

doppio_test(
    name = "iterator_reduce_test",
    srcs = ["iterator_reduce_test.cc"],
    cuda_deps = [":cuda_sum"],
    deps = [":cuda_sum_hook"],
)
