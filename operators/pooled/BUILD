load("//tools/build:defs.bzl", "doppio_cuda_library", "doppio_library")

package(default_visibility = ["//tools/build:above_core"])

doppio_library(
    name = "order",
    srcs = ["order.cc"],
    hdrs = ["order.h"],
    deps = ["//core"],
)

doppio_library(
    name = "pooled",
    srcs = glob(
        ["*.cc"],
        exclude = ["order.cc"],
    ),
    hdrs = glob(
        ["*.h"],
        exclude = ["order.h"],
    ),
    deps = [
        ":order",
        "//core:operator",
        "//core:simd",
        "//core/cpu:copy",
        "//operators/elementwise",
        "//operators/shape",
    ],
)

doppio_cuda_library(
    name = "pooled",
    srcs = glob(["*.cu"]),
    cuda_deps = [
        "//operators/elementwise",
        "//operators/shape",
    ],
    deps = [":pooled"],
)
