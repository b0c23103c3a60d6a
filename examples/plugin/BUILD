load("//tools/build:defs.bzl", "doppio_cuda_library", "doppio_library", "if_cuda")

package(default_visibility = [
    "//:__pkg__",
    "//tests:__subpackages__",
])

doppio_library(
    name = "softsign",
    srcs = ["softsign.cc"],
    hdrs = ["softsign.h"],
    deps = ["//core:plugin"],
)

doppio_cuda_library(
    name = "softsign",
    srcs = ["softsign.cu"],
    deps = [":softsign"],
)

# For --plugin. With --config=cuda it has the CUDA kernel too.
cc_binary(
    name = "libsoftsign.so",
    srcs = if_cuda([":softsign_objects"]),
    linkshared = True,
    deps = [":softsign"] + if_cuda(["@cuda//:runtime"]),
)

filegroup(
    name = "sources",
    srcs = glob(["softsign.*"]) + ["CMakeLists.txt"],
)
