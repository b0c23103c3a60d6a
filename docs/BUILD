exports_files(["operators.md"])

filegroup(
    name = "pages",
    srcs = glob(
        [
            "*.md",
            "*.svg",
        ],
        allow_empty = True,
    ),
    visibility = ["//:__pkg__"],
)
