load("//tools/build:defs.bzl", "doppio_cuda_library", "doppio_library")

package(default_visibility = ["//tools/build:above_core"])

doppio_library(
    name = "training",
    srcs = glob(["*.cc"]),
    hdrs = glob([
        "*.h",
        "*.inc",
    ]),
    deps = [
        "//core:operator",
        "//core:simd",
        "//core/cpu:copy",
        "//operators/dense",
        "//operators/reduce",
        "//operators/shape",
    ],
)

doppio_cuda_library(
    name = "training",
    srcs = glob(["*.cu"]),
    cuda_deps = [
        "//core/cuda:runtime",
        "//operators/dense",
        "//operators/reduce",
        "//operators/shape",
    ],
    deps = [":training"],
)
