"""Compiles .cu files with nvcc."""

_FLAGS = [
    # The newest that nvcc has, so also the limit for every header that a .cu file includes.
    "-std=c++20",
    "-O3",
    "-Xcompiler=-fPIC,-O2",
    "--expt-relaxed-constexpr",
    "-gencode=arch=compute_80,code=sm_80",
    "-gencode=arch=compute_90,code=[sm_90,compute_90]",
    "-Xfatbin=-compress-all",
    # Otherwise a call from device code to a host function is only a warning.
    "--Werror=all-warnings",
    "-Xptxas=--warn-on-spills",
]

def compile_flags(context):
    """Returns the defines and include paths of a CompilationContext as compiler flags."""
    return (
        ["-D" + define for define in context.defines.to_list()] +
        ["-I" + path for path in context.includes.to_list() + context.quote_includes.to_list()] +
        [word for path in context.system_includes.to_list() for word in ("-isystem", path)]
    )

def _nvcc_objects(ctx):
    merged = cc_common.merge_cc_infos(cc_infos = [dep[CcInfo] for dep in ctx.attr.deps])
    context = merged.compilation_context
    objects = []
    for source in ctx.files.srcs:
        output = ctx.actions.declare_file("%s/%s.o" % (ctx.label.name, source.basename))
        ctx.actions.run(
            executable = ctx.file.nvcc,
            arguments = _FLAGS + compile_flags(context) + ["-c", source.path, "-o", output.path],
            inputs = depset([source, ctx.file.nvcc], transitive = [context.headers]),
            outputs = [output],
            mnemonic = "Nvcc",
            progress_message = "Compiling %s with nvcc" % source.short_path,
            use_default_shell_env = True,
        )
        objects.append(output)
    return [DefaultInfo(files = depset(objects))]

nvcc_objects = rule(
    _nvcc_objects,
    attrs = {
        "deps": attr.label_list(providers = [CcInfo]),
        "nvcc": attr.label(allow_single_file = True),
        "srcs": attr.label_list(allow_files = [".cu"]),
    },
)
