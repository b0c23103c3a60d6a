#include <gflags/gflags.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <map>
#include <vector>

#include "doppio/core/storage.h"
#include "doppio/utils/error.h"
#include "doppio/utils/text.h"
#include "doppio/utils/thread_pool.h"
#include "tools/cli/commands.h"
#include "tools/cli/flags.h"

namespace doppio::cli {
namespace {

constexpr const char* kVersion = "0.1.0";

// `bazel run` starts a program in its runfiles, but paths are meant from where the user is.
void ReturnToUsersFolder() {
  const char* folder = std::getenv("BUILD_WORKING_DIRECTORY");
  if (folder && std::filesystem::current_path().parent_path().extension() == ".runfiles") {
    std::filesystem::current_path(folder);
  }
}

void Main(const std::vector<std::string>& words) {
  if (IsGiven("version")) return fmt::print("doppio {}\n", kVersion);
  if (IsGiven("help") || (!words.empty() && words[0] == "help"))
    return fmt::print("{}", HelpText());
  DOPPIO_ENFORCE(!words.empty(), "a command is needed: run, bench, grad or ops; see doppio --help");
  const std::map<std::string, void (*)(const std::string&)> commands = {
      {"run", Run}, {"bench", Bench}, {"grad", Grad}, {"ops", Ops}};
  const auto command = commands.find(words[0]);
  DOPPIO_ENFORCE(command != commands.end(),
                 "{} is not a command: there are run, bench, grad and ops", Quote(words[0]));
  DOPPIO_ENFORCE(words.size() <= 2, "{} is one word too many; flags are written --name=value",
                 Quote(words[2]));
  RefuseOtherCommandsFlags(command->first);
  std::signal(SIGXFSZ, SIG_IGN);  // so that a limit on file size is a failed write
  ReturnToUsersFolder();
  SetNumThreads(FLAGS_threads);
  if (IsGiven("max_memory")) SetMemoryLimit(MaxMemory());
  command->second(words.size() > 1 ? words[1] : "");
}

}  // namespace
}  // namespace doppio::cli

int main(int argc, char** argv) {
  try {
    doppio::cli::RefuseUnknownFlags({argv + 1, argv + argc});
    gflags::ParseCommandLineNonHelpFlags(&argc, &argv, true);
    doppio::cli::Main({argv + 1, argv + argc});
    DOPPIO_ENFORCE(std::fflush(stdout) == 0, "cannot write to standard output");
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "doppio: %s\n", error.what());
    return 1;
  }
}
