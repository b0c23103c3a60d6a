load("//tools/build:defs.bzl", "COPTS")

cc_binary(
    name = "libresident.so",
    testonly = True,
    srcs = ["resident.cc"],
    copts = COPTS,
    linkopts = ["-ldl"],
    linkshared = True,
    deps = ["@conda//:gflags"],
)
