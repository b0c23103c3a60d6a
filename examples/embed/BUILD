load("//tools/build:defs.bzl", "COPTS")

package(default_visibility = [
    "//:__pkg__",
    "//tests:__subpackages__",
])

[cc_binary(
    name = name,
    srcs = [name + ".cc"],
    copts = COPTS,
    deps = ["//:doppio"] + deps,
) for name, deps in [
    ("serve", []),
    ("train", []),
    (
        "tour",
        ["@conda//:eigen"],
    ),
]]

filegroup(
    name = "sources",
    srcs = glob(["*.cc"]) + ["CMakeLists.txt"],
)
