#include <gflags/gflags.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <functional>
#include <map>
#include <ranges>
#include <vector>

#include "doppio/core/registry.h"
#include "doppio/core/storage.h"
#include "doppio/utils/error.h"
#include "doppio/utils/text.h"
#include "doppio/utils/thread_pool.h"
#include "tools/cli/commands.h"
#include "tools/cli/flags.h"
#include "tools/cli/ranks.h"

namespace doppio::cli {
namespace {

constexpr const char* kVersion = "0.2.0";

// `bazel run` starts a program in its runfiles, but paths are meant from where the user is.
void ReturnToUsersFolder() {
  const char* folder = std::getenv("BUILD_WORKING_DIRECTORY");
  if (folder && std::filesystem::current_path().parent_path().extension() == ".runfiles") {
    std::filesystem::current_path(folder);
  }
}

void Main(const std::vector<std::string>& words) {
  if (IsGiven("version")) return fmt::print("doppio {}\n", kVersion);
  const auto word = [&](size_t i) { return i < words.size() ? words[i] : ""; };
  if (IsGiven("help") || word(0) == "help")
    return fmt::print("{}", HelpText(word(word(0) == "help" ? 1 : 0)));
  const std::map<std::string, std::function<void(const std::string&)>> commands = {
      {"run", Run},     {"bench", Bench},
      {"grad", Grad},   {"check", Check},
      {"draw", Draw},   {"convert", [&](const std::string& in) { Convert(in, word(2)); }},
      {"shard", Shard}, {"ops", Ops}};
  const auto keys = std::views::keys(commands);
  const std::string known = Join(std::vector(keys.begin(), keys.end()), ", ");
  DOPPIO_ENFORCE(!words.empty(), "a command is needed: {}; see doppio --help", known);
  const auto command = commands.find(words[0]);
  DOPPIO_ENFORCE(command != commands.end(), "{} is not a command: there are {}", Quote(words[0]),
                 known);
  const size_t most = words[0] == "convert" ? 3 : 2;
  DOPPIO_ENFORCE(words.size() <= most, "{} is one word too many; flags are written --name=value",
                 Quote(words[most]));
  RefuseOtherCommandsFlags(command->first);
  std::signal(SIGXFSZ, SIG_IGN);  // so that a limit on file size is a failed write
  ReturnToUsersFolder();
  SetNumThreads(FLAGS_threads);
  if (IsGiven("max_memory")) SetMemoryLimit(MaxMemory());
  for (const std::string& plugin : Split(FLAGS_plugin, ',')) LoadPlugin(plugin);
  command->second(word(1));
}

}  // namespace
}  // namespace doppio::cli

int main(int argc, char** argv) {
  try {
    doppio::cli::RefuseUnknownFlags({argv + 1, argv + argc});
    gflags::ParseCommandLineNonHelpFlags(&argc, &argv, true);
    doppio::cli::Main({argv + 1, argv + argc});
    DOPPIO_ENFORCE(std::fflush(stdout) == 0, "cannot write to standard output");
    doppio::cli::LeaveRanks();
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "doppio: %s%s\n", doppio::cli::RankPrefix().c_str(), error.what());
    return 1;
  }
}
