load("//tools/build:defs.bzl", "doppio_cuda_library", "doppio_library")

package(default_visibility = ["//tools/build:above_core"])

doppio_library(
    name = "dense",
    srcs = glob(["*.cc"]),
    hdrs = glob([
        "*.h",
        "*.inc",
    ]),
    deps = [
        "//core",
        "//core:simd",
        "//operators/reduce",
        "//operators/shape:random",
    ],
)

doppio_cuda_library(
    name = "dense",
    srcs = glob(["*.cu"]),
    hdrs = glob(["*.cuh"]),
    cublas = True,
    cuda_deps = [
        "//core/cuda:runtime",
        "//operators/reduce",
    ],
    deps = [":dense"],
)
