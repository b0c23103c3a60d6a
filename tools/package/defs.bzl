"""Makes the relocatable archive."""

load("@conda//:env.bzl", "CONDA_ENV")

def _own_code(ctx):
    inputs = [
        linked
        for linked in ctx.attr.dep[CcInfo].linking_context.linker_inputs.to_list()
        if linked.owner.package in ctx.attr.packages or linked.owner.workspace_name == "conda"
    ]
    context = cc_common.create_linking_context(linker_inputs = depset(inputs))
    return [CcInfo(linking_context = context)]

# What `dep` links from `packages` and from outside, without the rest of Doppio.
own_code = rule(_own_code, attrs = {"dep": attr.label(providers = [CcInfo]), "packages": attr.string_list()})

def _package_archive(ctx):
    placed = {}
    for target, folder in ctx.attr.files.items():
        for file in target.files.to_list():
            # The examples keep their folders.
            below = file.short_path.partition("examples/")[2]
            placed[folder + "/" + (below or file.basename)] = file
    for library in ctx.attr.headers:
        for file in library[CcInfo].compilation_context.headers.to_list():
            if "/_virtual_includes/" in file.path:
                placed["include/" + file.path.split("/_virtual_includes/")[1].partition("/")[2]] = file
            elif file.path.endswith("/fmt/base.h"):
                placed["include/doppio/third_party/fmt/base.h"] = file
    ctx.actions.run(
        executable = ctx.file._pack,
        arguments = [CONDA_ENV, ctx.outputs.out.path] +
                    [word for path, file in placed.items() for word in (file.path, path)],
        inputs = placed.values() + [ctx.file._relocate],
        outputs = [ctx.outputs.out],
        mnemonic = "Package",
        use_default_shell_env = True,
    )

package_archive = rule(
    _package_archive,
    attrs = {
        # Each target, with the folder that its files go in.
        "files": attr.label_keyed_string_dict(allow_files = True),
        "headers": attr.label_list(providers = [CcInfo]),
        "out": attr.output(),
        "_pack": attr.label(default = ":pack.sh", allow_single_file = True),
        "_relocate": attr.label(default = ":relocate.sh", allow_single_file = True),
    },
)
