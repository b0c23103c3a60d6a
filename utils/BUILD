load("//tools/build:defs.bzl", "doppio_library")

package(default_visibility = ["//visibility:public"])

doppio_library(
    name = "utils",
    srcs = [
        "error.cc",
        "text.cc",
    ],
    hdrs = [
        "error.h",
        "function_ref.h",
        "host_device.h",
        "inline_vector.h",
        "text.h",
    ],
    deps = ["@conda//:fmt"],
)

doppio_library(
    name = "machine",
    srcs = ["machine.cc"],
    hdrs = ["machine.h"],
    deps = [":utils"],
)

doppio_library(
    name = "thread_pool",
    srcs = ["thread_pool.cc"],
    hdrs = ["thread_pool.h"],
    implementation_deps = [
        ":machine",
        "@conda//:eigen",
    ],
    deps = [":utils"],
)

doppio_library(
    name = "file",
    srcs = ["file.cc"],
    hdrs = ["file.h"],
    deps = [":utils"],
)
