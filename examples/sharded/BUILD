filegroup(
    name = "sharded",
    srcs = glob(["*.pbtxt"]) + ["train.sh"],
    visibility = ["//tests:__subpackages__"],
)
