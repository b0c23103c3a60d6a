load("//tools/build:defs.bzl", "MPI_ONLY", "doppio_library", "headers_only", "if_mpi")

package(default_visibility = ["//tools/build:above_core"])

# What a program links: it loads libdoppio_mpi.so when a net first needs it.
doppio_library(
    name = "deferred",
    srcs = ["world.cc"],
    hdrs = ["world.h"],
    deps = ["//core:operator"],
)

headers_only(
    name = "world",
    visibility = ["//visibility:private"],
    deps = [":deferred"],
)

doppio_library(
    name = "collective",
    srcs = [
        "exchange.cc",
        "mpi_world.cc",
        "row_ops.cc",
        "whole_ops.cc",
    ],
    hdrs = ["exchange.h"],
    target_compatible_with = MPI_ONLY,
    deps = [":world"] + if_mpi(["@mpi"]),
)

cc_binary(
    name = "libdoppio_mpi.so",
    linkshared = True,
    target_compatible_with = MPI_ONLY,
    deps = [":collective"],
)
