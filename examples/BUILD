filegroup(
    name = "examples",
    srcs = glob([
        "*.pbtxt",
        "dlrm/*",
    ]),
    visibility = [
        "//:__pkg__",
        "//tests:__subpackages__",
    ],
)
