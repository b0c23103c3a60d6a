load("//tools/build:defs.bzl", "doppio_library")

package(default_visibility = ["//tools/build:above_utils"])

# Net and tensor files.
doppio_library(
    name = "io",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    implementation_deps = [
        "@conda//:json",
        "@conda//:zip",
    ],
    # Under ASan, Abseil's maps would otherwise have another layout than in the prebuilt protobuf.
    local_defines = ["NDEBUG_SANITIZER"],
    deps = [
        "//core:tensor",
        "//proto",
        "//utils:file",
    ],
)
