load("//tools/build:defs.bzl", "COPTS", "SIMULATED_COPTS")

package(
    default_testonly = True,
    default_visibility = ["//visibility:public"],
)

cc_library(
    name = "simulator",
    srcs = [
        "block.cc",
        "block.h",
        "hooks.cc",
        "machine.cc",
        "machine.h",
        "memory.cc",
        "memory.h",
        "races.cc",
        "races.h",
        "runtime.cc",
    ],
    hdrs = [
        "include/cuda_runtime.h",
        "include/cuda_sim.h",
    ],
    copts = COPTS,
    implementation_deps = [
        "//utils",
        "@conda//:boost_context",
    ],
    # So that calls of these inside a kernel are seen too.
    linkopts = ["-Wl,--wrap=memcpy,--wrap=memmove,--wrap=memset"],
    strip_include_prefix = "include",
    # Its hooks have the names of ThreadSanitizer's own.
    target_compatible_with = select({
        "//tools/build:tsan": ["//tools/build:unavailable"],
        "//conditions:default": [],
    }),
    alwayslink = True,
)

cc_library(
    name = "cublas",
    srcs = ["cublas.cc"],
    hdrs = ["include/cublas_v2.h"],
    copts = COPTS,
    strip_include_prefix = "include",
    deps = [
        ":simulator",
        "//core:tensor",
    ],
)

cc_library(
    name = "cudnn",
    srcs = ["cudnn.cc"],
    hdrs = ["include/cudnn.h"],
    copts = COPTS,
    strip_include_prefix = "include",
    deps = [":simulator"],
)

# The runner, with --device=cuda on the simulator.
cc_binary(
    name = "doppio",
    deps = [
        "//operators",
        "//operators:operators_sim",
        "//operators/vision:vision_sim",
        "//tools:cli",
    ],
)

cc_test(
    name = "planted_bugs_test",
    srcs = ["planted_bugs_test.cu"],
    copts = SIMULATED_COPTS,
    deps = [
        ":simulator",
        "//core/cuda:runtime_sim",
        "//tests/support",
    ],
)
