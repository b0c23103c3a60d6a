// Preloaded into the runner, this keeps it alive from one command to the next. A conformance case
// is far less work than starting CUDA, and there are thousands.
//
// Each line of standard input is a folder and the words of a command, with tabs between them. The
// answer is a line with the exit code. What the commands print on standard output is dropped.

#include <dlfcn.h>
#include <gflags/gflags.h>
#include <unistd.h>

#include <cstdio>
#include <iostream>
#include <sstream>
#include <string>
#include <vector>

namespace {

using Main = int (*)(int, char**, char**);
Main runner_main = nullptr;

int Serve(int /*argc*/, char** /*argv*/, char** environment) {
  const int answers = dup(STDOUT_FILENO);
  if (answers < 0 || !std::freopen("/dev/null", "w", stdout)) return 1;
  for (std::string line; std::getline(std::cin, line);) {
    std::vector<std::string> words;
    std::istringstream fields(line);
    for (std::string word; std::getline(fields, word, '\t');) words.push_back(word);
    if (words.size() < 2 || chdir(words[0].c_str()) != 0) return 1;
    std::vector<char*> argv(words.size());
    for (size_t i = 1; i < words.size(); ++i) argv[i - 1] = words[i].data();
    const gflags::FlagSaver defaults;
    dprintf(answers, "%d\n", runner_main(words.size() - 1, argv.data(), environment));
  }
  return 0;
}

}  // namespace

// NOLINTNEXTLINE(bugprone-reserved-identifier): it is how glibc calls main.
extern "C" int __libc_start_main(Main main, int argc, char** argv, Main init, void (*fini)(),
                                 void (*loader_fini)(), void* stack_end) {
  runner_main = main;
  const auto start = reinterpret_cast<decltype(&__libc_start_main)>(dlsym(RTLD_NEXT, __func__));
  return start(Serve, argc, argv, init, fini, loader_fini, stack_end);
}
