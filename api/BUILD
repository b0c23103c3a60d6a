load("//tools/build:defs.bzl", "doppio_library")

package(default_visibility = ["//tools/build:above_operators"])

# doppio/doppio.h, with no operators: add the families that the program's nets use.
cc_library(
    name = "api",
    hdrs = ["doppio.h"],
    include_prefix = "doppio",
    strip_include_prefix = ".",
    deps = [":parts"],
)

doppio_library(
    name = "parts",
    srcs = [
        "exchange.cc",
        "functions.cc",
        "net_spec.cc",
    ],
    hdrs = [
        "exchange.h",
        "functions.h",
        "net_spec.h",
        "training.h",
    ],
    implementation_deps = ["@conda//:dlpack"],
    visibility = ["//visibility:private"],
    deps = [
        "//core",
        "//core/io",
        "//operators/autograd:requests",
    ],
)

doppio_library(
    name = "training",
    srcs = ["training.cc"],
    deps = [
        ":api",
        "//operators/autograd",
    ],
)
