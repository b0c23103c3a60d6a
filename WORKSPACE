workspace(name = "doppio")

load("//tools/build:repositories.bzl", "doppio_repositories")
load("//tools/build:stand_ins.bzl", "stand_in_for_rule_sets")

doppio_repositories()

stand_in_for_rule_sets()
