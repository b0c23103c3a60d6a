cc_binary(
    name = "permute",
    srcs = ["permute.cc"],
    deps = [
        "@doppio//api",
        "@doppio//operators/pooled",
    ],
)
