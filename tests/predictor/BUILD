load("//tools/build:defs.bzl", "COPTS", "UNOPTIMIZED", "doppio_test")

doppio_test(
    name = "predictor_test",
    srcs = ["predictor_test.cc"],
    cuda_deps = ["//operators"],
    deps = ["//operators"],
)

doppio_test(
    name = "replay_test",
    srcs = ["replay_test.cc"],
    cuda_deps = ["//operators"],
    deps = ["//operators"],
)

# Only the simulator can count launches and waits.
cc_test(
    name = "launches_test",
    srcs = ["launches_test.cc"],
    copts = COPTS + UNOPTIMIZED,
    deps = [
        "//operators",
        "//operators:operators_sim",
        "//tests/support",
    ],
)

doppio_test(
    name = "dense_fusions_test",
    srcs = ["dense_fusions_test.cc"],
    cuda_deps = ["//operators"],
    deps = ["//operators"],
)

doppio_test(
    name = "sparse_training_test",
    srcs = ["sparse_training_test.cc"],
    deps = [
        "//operators",
        "//operators/autograd",
    ],
)
