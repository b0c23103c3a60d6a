load("//tools/build:defs.bzl", "doppio_library")

package(default_visibility = ["//tools/build:above_core"])

# Turns a net into one for each rank. It writes collective operators, but does not load them.
doppio_library(
    name = "sharding",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//core",
        "//operators/autograd",
        "//proto",
    ],
)
