load("//tools/build:defs.bzl", "doppio_library")

package(
    default_testonly = True,
    default_visibility = ["//visibility:public"],
)

doppio_library(
    name = "fresh_memory",
    hdrs = ["fresh_memory.h"],
    deps = ["//core:tensor"],
)

doppio_library(
    name = "helpers",
    srcs = [
        "allocation_count.cc",
        "nets.cc",
        "op_runner.cc",
        "support.cc",
    ],
    hdrs = [
        "nets.h",
        "support.h",
    ],
    implementation_deps = [
        ":fresh_memory",
        "//core/io",
        "//proto",
        "@conda//:highway",
    ],
    deps = [
        "//core",
        "@conda//:gtest",
    ],
)

# The helpers and a main function.
doppio_library(
    name = "support",
    srcs = ["main.cc"],
    implementation_deps = ["@conda//:gflags"],
    deps = [":helpers"],
)
