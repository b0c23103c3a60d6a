"""The external repositories: the conda environments and the CUDA Toolkit."""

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

def _environment(ctx, spec):
    """Returns the folder of the conda environment that a file describes, making it if need be."""

    # tools/bazel gives repositories a PATH of its own. A change of the user's is no reason to fetch again.
    environment = {"PATH": ctx.os.environ.get("DOPPIO_USER_PATH", ctx.os.environ["PATH"])}
    if ctx.getenv("DOPPIO_ENV"):
        environment["DOPPIO_CACHE"] = str(ctx.path(ctx.getenv("DOPPIO_ENV")).dirname)
    script = ctx.path(Label("//tools/build:conda_env.sh"))
    made = ctx.execute(
        ["bash", "-c", 'source "$0" && conda_env "$1"', script, spec],
        environment = environment,
        quiet = False,
        timeout = 3600,
    )
    if made.return_code:
        fail("The libraries of %s could not be installed." % spec)
    return made.stdout.strip()

def _watched_environment(ctx, label):
    ctx.watch(label)
    return _environment(ctx, ctx.path(label))

def _conda(ctx):
    env = ctx.getenv("DOPPIO_ENV")
    search = []
    if not env:
        # Another workspace has its own Bazel and compiler, and needs only the libraries.
        spec = ctx.read(Label("//:environment.yml"))
        libraries = spec[spec.index("  # Libraries"):spec.index("  # Tests")]
        ctx.file("libraries.yml", spec[:spec.index("  # Build")] + libraries)
        env = _environment(ctx, ctx.path("libraries.yml"))
        search = ["-L%s/lib" % env, "-Wl,-rpath,%s/lib" % env]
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
            linkopts = search + ["-Wl,--as-needed"] + ["-l" + library for library in libraries],
            deps = deps,
        )
    ctx.symlink(env + "/bin/protoc", "protoc")
    ctx.file("BUILD", build)
    ctx.file("env.bzl", "CONDA_ENV = %r\n" % env)

conda = repository_rule(_conda)

_NVCC = """#!/bin/sh
exec "{home}/bin/nvcc" -ccbin "{host}/bin/x86_64-conda-linux-gnu-g++" "$@"
"""

def _cuda(ctx):
    home = ctx.getenv("CUDA_HOME", "/usr/local/cuda")
    if not ctx.path(home + "/bin/nvcc").exists:
        fail("--config=cuda needs the CUDA Toolkit, and %s has no bin/nvcc. Set CUDA_HOME." % home)
    host = _watched_environment(ctx, Label("//tools/build:nvcc-environment.yml"))
    ctx.file("nvcc", _NVCC.format(home = home, host = host))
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
    env = _watched_environment(ctx, Label("//tools/build:mpi-environment.yml"))
    for header in ["mpi.h", "mpi_portable_platform.h"]:
        ctx.symlink(env + "/include/" + header, "include/" + header)
    ctx.file("mpirun", '#!/bin/sh\nexec "%s/bin/mpirun" "$@"\n' % env)
    ctx.file("BUILD", _PUBLIC + _MPI.format(env = env))

mpi = repository_rule(_mpi)

# buildifier: disable=unnamed-macro
def doppio_repositories():
    """Declares all that Doppio's targets refer to."""
    conda(name = "conda")
    cuda(name = "cuda")
    mpi(name = "mpi")
