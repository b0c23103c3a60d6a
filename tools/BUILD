load("//tools/build:defs.bzl", "EXPORT_RUNTIME", "doppio_library", "if_cuda")

package(default_visibility = ["//tools/build:above_operators"])

exports_files(["bazel"])

# The command line, for programs that link operators of their own into it.
doppio_library(
    name = "cli",
    srcs = glob([
        "cli/*.cc",
        "cli/*.h",
    ]),
    implementation_deps = [
        "//core",
        "//core/io",
        "//operators/autograd",
        "//operators/collective:deferred",
        "//operators/sharding",
        "//proto",
        "@conda//:gflags",
        "@conda//:json",
    ],
    linkopts = EXPORT_RUNTIME,
)

cc_binary(
    name = "doppio",
    linkopts = [
        "-Wl,-rpath,$$ORIGIN/../operators/collective",
        "-Wl,-rpath,$$ORIGIN/../operators/vision",
    ],
    deps = [
        ":cli",
        "//operators",
        "//operators/vision:deferred",
    ] + if_cuda(["//operators:operators_cuda"]),
)
