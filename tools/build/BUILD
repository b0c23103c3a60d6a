load(":flag.bzl", "bool_flag")

package(default_visibility = ["//visibility:public"])

exports_files(["conda_env.sh"])

bool_flag(
    name = "cuda",
    build_setting_default = False,
)

config_setting(
    name = "with_cuda",
    flag_values = {":cuda": "true"},
)

bool_flag(
    name = "gpu",
    build_setting_default = False,
)

config_setting(
    name = "with_gpu",
    flag_values = {":gpu": "true"},
)

bool_flag(
    name = "mpi",
    build_setting_default = False,
)

config_setting(
    name = "with_mpi",
    flag_values = {":mpi": "true"},
)

config_setting(
    name = "asan",
    define_values = {"sanitizer": "address"},
)

config_setting(
    name = "tsan",
    define_values = {"sanitizer": "thread"},
)

# No platform has this value, so a target that asks for it is skipped.
constraint_setting(name = "availability")

constraint_value(
    name = "unavailable",
    constraint_setting = ":availability",
)

# Dependencies point one way: tools -> operators -> core -> utils, proto.
package_group(
    name = "above_utils",
    packages = [
        "-//proto/...",
        "-//utils/...",
        "public",
    ],
)

package_group(
    name = "above_core",
    packages = [
        "-//core/...",
        "-//proto/...",
        "-//utils/...",
        "public",
    ],
)

package_group(
    name = "above_operators",
    packages = [
        "-//core/...",
        "-//operators/...",
        "-//proto/...",
        "-//utils/...",
        "public",
    ],
)
