"""The macros that Doppio's BUILD files use."""

load(":nvcc.bzl", "nvcc_objects")

# Another workspace's compiler may warn of other things.
_WERROR = [] if Label("//:BUILD").workspace_name else ["-Werror"]
COPTS = ["-Wall", "-Wextra"] + _WERROR + ["-Wno-sign-compare", "-Wno-psabi", "-fno-math-errno"]

# For tests, which then compile in half the time.
UNOPTIMIZED = ["-O0", "-U_FORTIFY_SOURCE"]

# Plugins find the runtime among the symbols of the program that loads them.
EXPORT_RUNTIME = ["-Wl,--export-dynamic-symbol=*doppio*"]

_CUDA = Label("//tools/build:with_cuda")
_UNAVAILABLE = [Label("//tools/build:unavailable")]

def if_cuda(then, otherwise = []):
    """Chooses by --config=cuda."""
    return select({_CUDA: then, "//conditions:default": otherwise})

def only_with(setting):
    """A target_compatible_with under which a target is skipped unless `setting` holds."""
    return select({setting: [], "//conditions:default": _UNAVAILABLE})

_MPI = Label("//tools/build:with_mpi")

# The target_compatible_with of what needs Open MPI.
MPI_ONLY = only_with(_MPI)

def if_mpi(labels):
    """Labels in @mpi, which is installed as soon as a build refers to it."""
    return select({_MPI: labels, "//conditions:default": []})

# Outside the sanitizer builds, simulated kernels report every access to the simulator's race
# detector, which implements the hooks that -fsanitize=thread calls.
SIMULATED_COPTS = COPTS + ["-xc++", "-Wno-unknown-pragmas", "-fno-strict-aliasing"] + select({
    Label("//tools/build:asan"): [],
    Label("//tools/build:tsan"): [],
    "//conditions:default": [
        "-O1",
        "-fsanitize=thread",
        "-Wno-tsan",
        "--param=tsan-instrument-func-entry-exit=0",
    ],
})

def _suffixed(labels, suffix):
    return [str(native.package_relative_label(label)) + suffix for label in labels]

def doppio_library(name, copts = [], **kwargs):
    """A C++ library whose headers are included as doppio/<package>/<header>.

    It is linked whole, so that its registrations run and plugins find all of its symbols.
    """
    native.cc_library(
        name = name,
        copts = COPTS + copts,
        include_prefix = "doppio/" + native.package_name(),
        alwayslink = True,
        **kwargs
    )

def doppio_cuda_library(
        name,
        srcs = [],
        hdrs = [],
        deps = [],
        cuda_deps = [Label("//core/cuda:runtime")],
        cublas = False,
        **kwargs):
    """Builds .cu files twice: `name`_cuda with nvcc, and `name`_sim for the simulator.

    `deps` are ordinary libraries. `cuda_deps` are names given to this macro. `cublas` links the
    simulator's stand-in for cuBLAS; the real one is loaded at run time.
    """
    headers = name + "_cuh"
    doppio_library(name = headers, hdrs = hdrs, deps = deps + _suffixed(cuda_deps, "_cuh"), **kwargs)
    nvcc_objects(
        name = name + "_objects",
        srcs = srcs,
        nvcc = if_cuda("@cuda//:nvcc", None),
        target_compatible_with = only_with(_CUDA),
        deps = [headers],
    )
    native.cc_library(
        name = name + "_cuda",
        srcs = [name + "_objects"] if srcs else [],
        linkstatic = True,
        target_compatible_with = only_with(_CUDA),
        deps = [headers] + _suffixed(cuda_deps, "_cuda") + if_cuda(["@cuda//:runtime"]),
        alwayslink = True,
        **kwargs
    )
    native.cc_library(
        name = name + "_sim",
        testonly = True,
        srcs = srcs,
        copts = SIMULATED_COPTS,
        deps = [headers, Label("//tests/cuda_sim:simulator")] + _suffixed(cuda_deps, "_sim") +
               ([Label("//tests/cuda_sim:cublas")] if cublas else []),
        alwayslink = True,
        **kwargs
    )

def doppio_test(name, srcs, deps = [], cuda_deps = None, **kwargs):
    """A GoogleTest program.

    With `cuda_deps` (names given to doppio_cuda_library), the CUDA half of each DeviceTest also
    runs as `name`_sim and `name`_sim_reversed on the simulator, and as `name`_gpu, which is
    skipped without --config=gpu.
    """
    body = name + "_body"
    doppio_library(
        name = body,
        testonly = True,
        srcs = srcs,
        copts = UNOPTIMIZED,
        deps = deps + [Label("//tests/support")],
    )
    native.cc_test(name = name, args = ["--gtest_filter=-*/cuda"], deps = [body], **kwargs)
    if cuda_deps == None:
        return
    cuda_deps = {native.package_relative_label(dep): 0 for dep in cuda_deps + ["//core/cuda:runtime"]}
    on_cuda = dict(kwargs, args = ["--gtest_filter=*/cuda"])
    for suffix, order in [("_sim", "forward"), ("_sim_reversed", "reversed")]:
        native.cc_test(
            name = name + suffix,
            env = {"DOPPIO_REQUIRE_GPU": "1", "DOPPIO_SIM_ORDER": order},
            deps = [body] + _suffixed(cuda_deps, "_sim"),
            **on_cuda
        )
    native.cc_binary(
        name = name + "_gpu_binary",
        testonly = True,
        target_compatible_with = only_with(_CUDA),
        deps = [body] + _suffixed(cuda_deps, "_cuda"),
    )
    native.sh_test(
        name = name + "_gpu",
        srcs = [name + "_gpu_binary"],
        env = {"DOPPIO_REQUIRE_GPU": "1"},
        target_compatible_with = only_with(Label("//tools/build:with_gpu")),
        **on_cuda
    )

def _headers_only(ctx):
    merged = cc_common.merge_cc_infos(cc_infos = [dep[CcInfo] for dep in ctx.attr.deps])
    return [CcInfo(compilation_context = merged.compilation_context)]

# The headers of `deps` without their code: what a plugin compiles against.
headers_only = rule(_headers_only, attrs = {"deps": attr.label_list(providers = [CcInfo])})
