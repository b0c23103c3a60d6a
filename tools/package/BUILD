load(":defs.bzl", "own_code")

package(default_visibility = ["//:__pkg__"])

exports_files([
    "DoppioConfig.cmake",
    "doppio.pc",
    "pack.sh",
    "relocate.sh",
])

cc_binary(
    name = "libdoppio.so",
    additional_linker_inputs = ["exports.map"],
    linkopts = [
        "-Wl,--version-script=$(location exports.map)",
        "-Wl,-soname,libdoppio.so",
    ],
    linkshared = True,
    deps = [
        "//:doppio",
        "//operators/collective:deferred",
        "//operators/vision:deferred",
    ],
)

own_code(
    name = "cli",
    dep = "//tools:cli",
    packages = [
        "operators/sharding",
        "tools",
    ],
)

# Unlike //tools:doppio it takes the runtime from the library, as users' programs and plugins do.
cc_binary(
    name = "doppio",
    srcs = [":libdoppio.so"],
    deps = [":cli"],
)
