load("//tools/build:defs.bzl", "doppio_cuda_library", "doppio_library", "headers_only", "if_cuda")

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

# cuDNN, under the three names that `cuda_deps` wants. nvcc finds its header in the toolkit, and the
# library is loaded at run time.
cc_library(name = "cudnn_cuh")

cc_library(name = "cudnn_cuda")

alias(
    name = "cudnn_sim",
    testonly = True,
    actual = "//tests/cuda_sim:cudnn",
)

doppio_cuda_library(
    name = "vision",
    srcs = glob(["*.cu"]),
    hdrs = glob(["*.cuh"]),
    cuda_deps = [
        ":cudnn",
        "//core/cuda:runtime",
    ],
    deps = [":vision"],
)

cc_binary(
    name = "libdoppio_vision.so",
    srcs = if_cuda([":vision_objects"]),
    linkshared = True,
    deps = [":vision"] + if_cuda(["@cuda//:runtime"]),
)

# Makes a program load that library when a net needs it. The program exports Doppio's symbols, and
# has the library's folder in its search path.
doppio_library(
    name = "deferred",
    srcs = ["deferred.cc"],
    data = [":libdoppio_vision.so"],
    deps = ["//core:operator"],
)
