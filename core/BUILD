load("//tools/build:defs.bzl", "doppio_library", "headers_only")

package(default_visibility = ["//tools/build:above_utils"])

# Tensors, devices and TensorIterator.
doppio_library(
    name = "tensor",
    srcs = glob([
        "copy*.cc",
        "tensor_iterator*.cc",
    ]) + [
        "data_type.cc",
        "device.cc",
        "dims.cc",
        "storage.cc",
        "tensor.cc",
    ],
    hdrs = [
        "copy.h",
        "cuda_backend.h",
        "data_type.h",
        "device.h",
        "dims.h",
        "half.h",
        "scalar_math.h",
        "storage.h",
        "tensor.h",
        "tensor_iterator.h",
    ],
    implementation_deps = [
        "//core/cpu:copy",
        "//utils:machine",
    ],
    deps = [
        "//utils",
        "//utils:thread_pool",
    ],
)

# For kernels written with Highway.
doppio_library(
    name = "simd",
    srcs = ["elementwise_loop.cc"],
    hdrs = glob(["*-inl.h"]) + ["elementwise_loop.h"],
    deps = [
        ":tensor",
        "@conda//:highway",
    ],
)

# All that an operator needs, and no protobuf.
doppio_library(
    name = "operator",
    srcs = [
        "arguments.cc",
        "context.cc",
        "gradient.cc",
        "registry.cc",
        "schema.cc",
        "shape_context.cc",
    ],
    hdrs = [
        "arguments.h",
        "context.h",
        "fault.h",
        "gradient.h",
        "operator.h",
        "registry.h",
        "schema.h",
        "shape_context.h",
    ],
    linkopts = ["-ldl"],
    deps = [":tensor"],
)

# A plugin takes the code from the program that loads it.
headers_only(
    name = "plugin",
    deps = [":operator"],
)

# Workspaces, nets and the Predictor.
doppio_library(
    name = "core",
    srcs = [
        "argument_parser.cc",
        "blob_lifetimes.cc",
        "graph.cc",
        "net.cc",
        "net_writer.cc",
        "node.cc",
        "passes.cc",
        "predictor.cc",
        "replay.cc",
        "summary.cc",
        "unfused.cc",
        "uploader.cc",
        "workspace.cc",
    ],
    hdrs = [
        "argument_parser.h",
        "blob_lifetimes.h",
        "graph.h",
        "net.h",
        "net_writer.h",
        "node.h",
        "passes.h",
        "predictor.h",
        "replay.h",
        "streams.h",
        "summary.h",
        "unfused.h",
        "uploader.h",
        "workspace.h",
    ],
    deps = [
        ":operator",
        "//proto",
    ],
)
