load("//tools/build:defs.bzl", "COPTS", "UNOPTIMIZED", "doppio_library", "doppio_test")

doppio_library(
    name = "model",
    testonly = True,
    srcs = ["model.cc"],
    hdrs = ["model.h"],
    copts = UNOPTIMIZED,
    deps = [
        "//operators",
        "//tests/support:helpers",
    ],
)

doppio_test(
    name = "fusions_test",
    srcs = ["fusions_test.cc"],
    cuda_deps = ["//operators"],
    deps = [":model"],
)

# Only the simulator can count launches and waits, and is sure to have four devices.
cc_test(
    name = "counts_test",
    srcs = ["counts_test.cc"],
    copts = COPTS + UNOPTIMIZED,
    deps = [
        ":model",
        "//operators:operators_sim",
        "//tests/support",
    ],
)
