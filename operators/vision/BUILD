load("//tools/build:defs.bzl", "doppio_library", "headers_only")

package(default_visibility = ["//tools/build:above_core"])

# The family takes Doppio's code from the program that loads or links it.
headers_only(
    name = "runtime_headers",
    deps = [
        "//core",
        "//core:simd",
        "//core/cpu:copy",
        "//operators/dense",
    ],
)

doppio_library(
    name = "vision",
    srcs = glob(
        ["*.cc"],
        exclude = ["deferred.cc"],
    ),
    hdrs = glob(["*.h"]),
    implementation_deps = [
        "@conda//:highway",
        "@conda//:onednn",
    ],
    deps = [":runtime_headers"],
)

cc_binary(
    name = "libdoppio_vision.so",
    linkshared = True,
    deps = [":vision"],
)

# Makes a program load that library when a net needs it. The program exports Doppio's symbols, and
# has the library's folder in its search path.
doppio_library(
    name = "deferred",
    srcs = ["deferred.cc"],
    data = [":libdoppio_vision.so"],
    deps = ["//core:operator"],
)
