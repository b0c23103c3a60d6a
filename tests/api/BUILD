load("//tools/build:defs.bzl", "doppio_test")

doppio_test(
    name = "api_test",
    srcs = ["api_test.cc"],
    cuda_deps = ["//operators"],
    deps = [
        "//api",
        "//api:training",
        "//operators",
        "@conda//:dlpack",
        "@conda//:eigen",
    ],
)
