load("//tools/build:defs.bzl", "doppio_library")

package(default_visibility = ["//tools/build:above_core"])

# The gradient generator, its check and the optimizers. It names operators, so it is not in core.
doppio_library(
    name = "autograd",
    srcs = glob(["*.cc"]),
    hdrs = glob(
        ["*.h"],
        exclude = ["requests.h"],
    ),
    deps = [
        ":requests",
        "//core",
        "//operators/elementwise",
        "//operators/pooled",
        "//operators/segment",
        "//operators/shape",
        "//operators/training",
        "//proto",
    ],
)

doppio_library(
    name = "requests",
    hdrs = ["requests.h"],
    deps = ["//core:tensor"],
)
