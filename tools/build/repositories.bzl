"""The external repositories: the conda environments, the CUDA Toolkit and stand-ins for rule sets."""

def _stand_in(ctx):
    ctx.file(ctx.path(ctx.attr.bzl).dirname.get_child("BUILD"))
    lines = ["%s = getattr(native, %r, lambda **_: None)\n" % (s, s) for s in ctx.attr.rules]
    ctx.file(ctx.attr.bzl, "".join(lines))

# Bazel's built-in packages load these rule sets. The native rules serve, with no download.
stand_in = repository_rule(_stand_in, attrs = {"bzl": attr.string(), "rules": attr.string_list()})

_HIGHWAY_SKIPS = [
    "HWY_SSSE3",
    "HWY_SSE4",
    "HWY_AVX3_DL",
    "HWY_AVX3_ZEN4",
    "HWY_AVX3_SPR",
    "HWY_AVX10_2",
]

# name: (paths under include/, libraries, defines, other entries that it needs)
_LIBRARIES = {
    "benchmark": (["benchmark"], ["benchmark"], [], []),
    "boost_context": (["boost"], ["boost_context"], [], []),
    "dlpack": (["dlpack"], [], [], []),
    "eigen": (["eigen3/Eigen"], [], [], []),
    "fmt": (["fmt"], ["fmt"], ["FMT_SHARED"], []),
    "gflags": (["gflags"], ["gflags"], [], []),
    "gtest": (["gtest", "gmock"], ["gmock", "gtest"], [], []),
    "highway": (
        ["hwy"],
        ["hwy"],
        ["HWY_SHARED_DEFINE", "HWY_DISABLED_TARGETS='(%s)'" % "|".join(_HIGHWAY_SKIPS)],
        [],
    ),
    "json": (["nlohmann"], [], [], []),
    "onednn": (["oneapi"], ["dnnl"], [], []),
    "protobuf": (
        ["google", "absl", "utf8_validity.h", "utf8_range.h"],
        ["protobuf"],
        ["PROTOBUF_USE_DLLS"],
        [],
    ),
    "zip": (["zip.h", "zipconf.h"], ["zip"], [], []),
}

_LIBRARY = """
cc_library(
    name = {name},
    hdrs = glob(["{folder}/**"]),
    includes = ["{folder}"],
    defines = {defines},
    linkopts = {linkopts},
    deps = {deps},
)
"""

_PUBLIC = 'package(default_visibility = ["//visibility:public"])\n'

def _conda(ctx):
    env = ctx.getenv("DOPPIO_ENV")
    if not env:
        fail("Run Bazel through tools/bazel, which provides the compiler and the libraries.")
    abseil = sorted([
        path.basename.removeprefix("lib").removesuffix(".so")
        for path in ctx.path(env + "/lib").readdir()
        if path.basename.startswith("libabsl_") and path.basename.endswith(".so")
    ])
    build = _PUBLIC + 'exports_files(["protoc"])\n'
    for name, (headers, libraries, defines, deps) in _LIBRARIES.items():
        for header in headers:
            ctx.symlink(env + "/include/" + header, "include_%s/%s" % (name, header.split("/")[-1]))
        libraries = libraries + (abseil if name == "protobuf" else [])
        build += _LIBRARY.format(
            name = repr(name),
            folder = "include_" + name,
            defines = defines,
            linkopts = ["-Wl,--as-needed"] + ["-l" + library for library in libraries],
            deps = deps,
        )
    ctx.symlink(env + "/bin/protoc", "protoc")
    ctx.file("BUILD", build)
    ctx.file("env.bzl", "CONDA_ENV = %r\n" % env)

conda = repository_rule(_conda)

def _cuda(ctx):
    home = ctx.getenv("CUDA_HOME", "/usr/local/cuda")
    if not ctx.path(home + "/bin/nvcc").exists:
        fail("--config=cuda needs the CUDA Toolkit, and %s has no bin/nvcc. Set CUDA_HOME." % home)
    ctx.symlink(home + "/bin/nvcc", "nvcc")
    library = "cc_library(name = %r, linkopts = %r)\n"
    search = ["-L%s/lib64" % home, "-Wl,-rpath,%s/lib64" % home]
    ctx.file("BUILD", "".join([
        _PUBLIC,
        'exports_files(["nvcc"])\n',
        library % ("runtime", search + ["-lcudart_static", "-ldl", "-lrt"]),
    ]))

cuda = repository_rule(_cuda)

_MPI = """
exports_files(["mpirun"])

cc_library(
    name = "mpi",
    hdrs = glob(["include/*.h"]),
    includes = ["include"],
    defines = ["OMPI_SKIP_MPICXX"],
    linkopts = ["{env}/lib/libmpi.so", "-Wl,-rpath,{env}/lib"],
)
"""

def _mpi(ctx):
    ctx.watch(ctx.attr._spec)
    made = ctx.execute(
        ["bash", "-c", 'source "$0" && conda_env "$1"', ctx.path(ctx.attr._script), ctx.path(ctx.attr._spec)],
        environment = {
            "DOPPIO_CACHE": str(ctx.path(ctx.getenv("DOPPIO_ENV")).dirname),
            "PATH": ctx.os.environ["DOPPIO_USER_PATH"],  # to find conda; a change is no reason to fetch again
        },
        quiet = False,
        timeout = 3600,
    )
    if made.return_code:
        fail("Open MPI could not be installed.")
    env = made.stdout.strip()
    for header in ["mpi.h", "mpi_portable_platform.h"]:
        ctx.symlink(env + "/include/" + header, "include/" + header)
    ctx.file("mpirun", '#!/bin/sh\nexec "%s/bin/mpirun" "$@"\n' % env)
    ctx.file("BUILD", _PUBLIC + _MPI.format(env = env))

mpi = repository_rule(_mpi, attrs = {
    "_script": attr.label(default = Label("//tools/build:conda_env.sh")),
    "_spec": attr.label(default = Label("//tools/build:mpi-environment.yml")),
})

# buildifier: disable=unnamed-macro
def doppio_repositories():
    """Declares all that Doppio's targets refer to."""
    stand_in(
        name = "rules_cc",
        bzl = "cc/defs.bzl",
        rules = ["cc_library", "cc_toolchain", "cc_toolchain_suite"],
    )
    stand_in(
        name = "rules_python",
        bzl = "python/defs.bzl",
        rules = ["py_binary", "py_library", "py_test"],
    )
    stand_in(name = "bazel_skylib", bzl = "bzl_library.bzl", rules = ["bzl_library"])
    conda(name = "conda")
    cuda(name = "cuda")
    mpi(name = "mpi")
