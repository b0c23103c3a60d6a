load("//tools/build:defs.bzl", "doppio_cuda_library", "doppio_library")

package(default_visibility = ["//tools/build:above_core"])

doppio_library(
    name = "segment",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//core",
        "//core:simd",
        "//core/cpu:copy",
        "//operators/pooled:order",
        "//operators/reduce:reducers",
    ],
)

doppio_cuda_library(
    name = "segment",
    srcs = glob(["*.cu"]),
    hdrs = glob(["*.cuh"]),
    deps = [
        ":segment",
        "//operators/shape:shape_cuh",
    ],
)
