load("//tools/build:defs.bzl", "UNOPTIMIZED", "doppio_library", "doppio_test")

package(
    default_testonly = True,
    default_visibility = ["//tests:__subpackages__"],
)

doppio_library(
    name = "mutations",
    srcs = ["mutations.cc"],
    hdrs = ["mutations.h"],
    copts = UNOPTIMIZED,
    implementation_deps = [
        "//core/io",
        "//tests/benchmarks:cases",
    ],
    deps = [
        "//proto",
        "//tests/support:helpers",
    ],
)

# Tests whichever operators are linked with it, starting from their benchmark cases.
doppio_library(
    name = "every_operator",
    srcs = ["every_operator_test.cc"],
    copts = UNOPTIMIZED,
    implementation_deps = [
        ":mutations",
        "//tests/support:fresh_memory",
        "@conda//:gflags",
    ],
)

doppio_test(
    name = "every_operator_test",
    srcs = [],
    cuda_deps = ["//operators"],
    deps = [
        ":every_operator",
        "//operators",
    ],
)

doppio_library(
    name = "files",
    srcs = ["files.cc"],
    hdrs = ["files.h"],
    copts = UNOPTIMIZED,
    implementation_deps = [
        "//utils:file",
        "@conda//:gtest",
        "@conda//:zip",
    ],
)

doppio_test(
    name = "files_test",
    srcs = ["files_test.cc"],
    deps = [
        ":files",
        "//core/io",
        "//tests/support:fresh_memory",
        "//utils:machine",
    ],
)

sh_test(
    name = "mistakes_test",
    srcs = ["mistakes_test.sh"],
    data = [
        "//tests/tools:expect.sh",
        "//tools:doppio",
    ],
)

doppio_library(
    name = "ranker",
    hdrs = ["ranker.h"],
    deps = [
        "//operators/dense",
        "//operators/segment",
        "//tests/support:helpers",
    ],
)

doppio_test(
    name = "threads_test",
    srcs = ["threads_test.cc"],
    deps = [":ranker"],
)

# For the long run, add --test_arg=--calls=1000000. The sanitizers hold on to freed memory.
doppio_test(
    name = "soak_test",
    srcs = ["soak_test.cc"],
    target_compatible_with = select({
        "//tools/build:asan": ["//tools/build:unavailable"],
        "//tools/build:tsan": ["//tools/build:unavailable"],
        "//conditions:default": [],
    }),
    deps = [
        ":ranker",
        "@conda//:gflags",
    ],
)
