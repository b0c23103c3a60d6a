load("//tools/build:defs.bzl", "doppio_test")

doppio_test(
    name = "vision_test",
    srcs = glob(["*.cc"]),
    cuda_deps = [
        "//operators",
        "//operators/vision",
    ],
    deps = [
        "//operators",
        "//operators/vision",
    ],
)

sh_test(
    name = "runner_test",
    srcs = ["runner_test.sh"],
    data = [
        "//operators/vision:libdoppio_vision.so",
        "//tests/tools:expect.sh",
        "//tools:doppio",
    ],
)
