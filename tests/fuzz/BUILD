load("//tools/build:defs.bzl", "UNOPTIMIZED", "doppio_library", "doppio_test")

package(default_testonly = True)

doppio_library(
    name = "targets",
    srcs = [
        "net_target.cc",
        "targets.cc",
    ],
    hdrs = ["targets.h"],
    copts = UNOPTIMIZED,
    deps = [
        "//core/io",
        "//operators",
        "//tests/robustness:files",
        "//tests/robustness:mutations",
        "//tests/support:fresh_memory",
    ],
)

doppio_test(
    name = "replay_test",
    srcs = ["replay_test.cc"],
    deps = [":targets"],
)

# tools/fuzz builds it, and adds libFuzzer.
cc_binary(
    name = "fuzzer",
    srcs = ["engine.cc"],
    linkopts = ["-Wl,--wrap=__sanitizer_cov_trace_pc"],
    tags = ["manual"],
    deps = [":targets"],
)
