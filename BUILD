load("//tools/build:defs.bzl", "if_cuda")
load("//tools/package:defs.bzl", "package_archive")

exports_files([
    ".clang-tidy",
    "environment.yml",
])

# The API with every recommender operator. //api and //operators/<family> are its parts.
cc_library(
    name = "doppio",
    visibility = ["//visibility:public"],
    deps = [
        "//api",
        "//api:training",
        "//operators",
    ] + if_cuda(["//operators:operators_cuda"]),
)

# bazel-bin/doppio.tar.gz; docs/embedding.md says what is in it.
package_archive(
    name = "dist",
    out = "doppio.tar.gz",
    files = {
        "//docs:pages": "share/doppio/docs",
        "//examples": "share/doppio/examples",
        "//examples/embed:sources": "share/doppio/examples",
        "//examples/plugin:sources": "share/doppio/examples",
        "//operators/vision:libdoppio_vision.so": "lib",
        "//tools/package:DoppioConfig.cmake": "lib/cmake/Doppio",
        "//tools/package:doppio": "bin",
        "//tools/package:doppio.pc": "lib/pkgconfig",
        "//tools/package:libdoppio.so": "lib",
    },
    headers = [
        "//api",
        "//core/cuda:runtime_cuh",
    ],
    visibility = ["//tests:__subpackages__"],
)
