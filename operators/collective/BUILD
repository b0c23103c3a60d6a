load("@conda//:env.bzl", "CONDA_ENV")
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

# To be unpacked over doppio.tar.gz. It finds Open MPI in doppio/mpi, or where the system has it.
genrule(
    name = "dist",
    srcs = [":libdoppio_mpi.so"],
    outs = ["doppio-mpi.tar.gz"],
    cmd = """
        stage=$$(mktemp -d) library=doppio/lib/libdoppio_mpi.so
        install -D $< "$$stage/$$library"
        "%s/bin/patchelf" --set-rpath '$$ORIGIN/../mpi/lib' "$$stage/$$library"
        tar -C "$$stage" --mtime=2027-01-01 --owner=0 --group=0 -cf - $$library | gzip -n >$@
        rm -r "$$stage"
    """ % CONDA_ENV,
    target_compatible_with = MPI_ONLY,
)
