"""Runs clang-tidy as one cached action for each .cc file. tools/lint applies it."""

load("@conda//:env.bzl", "CONDA_ENV")
load(":nvcc.bzl", "compile_flags")

_TOOLCHAIN = [
    "-std=c++23",
    "--target=x86_64-conda-linux-gnu",
    "--sysroot=%s/x86_64-conda-linux-gnu/sysroot" % CONDA_ENV,
    "--gcc-toolchain=" + CONDA_ENV,
    # One instruction set shows all that there is to see in Highway code.
    "-DHWY_COMPILE_ONLY_STATIC",
]

def _tidy(target, ctx):
    if CcInfo not in target or not hasattr(ctx.rule.files, "srcs"):
        return []
    visible = [target] + getattr(ctx.rule.attr, "implementation_deps", [])
    context = cc_common.merge_cc_infos(cc_infos = [t[CcInfo] for t in visible]).compilation_context
    reports = []
    for source in ctx.rule.files.srcs:
        if source.extension != "cc" or not source.is_source:
            continue
        report = ctx.actions.declare_file("%s.tidy/%s" % (ctx.label.name, source.short_path))
        ctx.actions.run_shell(
            command = '"${@:2}" >"$1" 2>&1 || { cat "$1"; exit 1; }',
            arguments = [report.path, ctx.attr.clang_tidy, "--quiet", source.path, "--"] +
                        _TOOLCHAIN + compile_flags(context),
            inputs = depset([source, ctx.file._config], transitive = [context.headers]),
            outputs = [report],
            mnemonic = "ClangTidy",
            progress_message = "Linting " + source.short_path,
        )
        reports.append(report)
    return [OutputGroupInfo(tidy = depset(reports))]

tidy = aspect(
    _tidy,
    attrs = {
        "clang_tidy": attr.string(),
        "_config": attr.label(default = "//:.clang-tidy", allow_single_file = True),
    },
)
