"""Lets Bazel work with no network."""

def _stand_in(ctx):
    ctx.file(ctx.path(ctx.attr.bzl).dirname.get_child("BUILD"))
    lines = ["%s = getattr(native, %r, lambda **_: None)\n" % (s, s) for s in ctx.attr.rules]
    ctx.file(ctx.attr.bzl, "".join(lines))

# Bazel's built-in packages load these rule sets. The native rules serve, with no download.
stand_in = repository_rule(_stand_in, attrs = {"bzl": attr.string(), "rules": attr.string_list()})

# buildifier: disable=unnamed-macro
def stand_in_for_rule_sets():
    """Declares the rule sets that Bazel would download."""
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
