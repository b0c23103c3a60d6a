#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <fcntl.h>
#include <cstdio>
#include <cstring>
#include <filesystem>

#include "doppio/utils/file.h"
#include "doppio/utils/text.h"
#include "tools/cli/commands.h"
#include "tools/cli/dot.h"
#include "tools/cli/flags.h"
#include "tools/cli/inspection.h"
#include "tools/cli/model.h"

namespace doppio::cli {
namespace {

std::string DotOfWrittenNet(const std::string& file) {
  const Inspection net(file);
  for (const Inspection::Finding& finding : net.findings)
    fmt::print(stderr, "doppio: warning: {}\n", finding.message);
  return ToDot(net.def, net.summary, net.weights, net.outputs);
}

std::string DotOfOptimizedNet(const std::string& file) {
  const Model model(file, true);
  const Predictor& predictor = model.predictor();
  Facts known;
  std::set<std::string> weights;
  for (const auto& [name, tensor] : predictor.Weights()) {
    known[name] = BlobFacts::Of(tensor);
    weights.insert(name);
  }
  for (const auto& [name, tensor] : model.LoadBatch(0)) known[name] = BlobFacts::Of(tensor);
  const NetDef& def = predictor.net();
  return ToDot(def, Summarize(def, std::move(known), {.rewritten = true, .counts_flops = false}),
               weights, predictor.outputs());
}

// No shell is involved, and no name is among the program's arguments.
void RunGraphviz(const std::string& dot, const std::string& format, const std::string& picture) {
  const std::unique_ptr<FILE, int (*)(FILE*)> source(std::tmpfile(), std::fclose);
  DOPPIO_ENFORCE(source && std::fwrite(dot.data(), dot.size(), 1, source.get()) == 1 &&
                     std::fseek(source.get(), 0, SEEK_SET) == 0,
                 "cannot write a temporary file: {}", std::strerror(errno));
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, fileno(source.get()), STDIN_FILENO);
  posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, picture.c_str(), O_WRONLY, 0);
  std::string program = "dot", option = "-T" + format;
  char* const words[] = {program.data(), option.data(), nullptr};
  pid_t child = 0;
  const int error = posix_spawnp(&child, words[0], &files, nullptr, words, environ);
  posix_spawn_file_actions_destroy(&files);
  DOPPIO_ENFORCE(error == 0,
                 "a picture needs Graphviz's program dot ({}); install it, or write a .dot file",
                 std::strerror(error));
  int status = 0;
  DOPPIO_ENFORCE(waitpid(child, &status, 0) == child && status == 0, "Graphviz's dot failed");
}

}  // namespace

void Draw(const std::string& net_file) {
  const std::string file = NetFile(net_file), &out = FLAGS_output_file;
  const std::string extension = std::filesystem::path(out).extension();
  const bool is_picture = extension == ".svg" || extension == ".png" || extension == ".pdf";
  DOPPIO_ENFORCE(out.empty() || is_picture || extension == ".dot" || extension == ".gv",
                 "{}: its extension must be .dot, .svg, .png or .pdf", Escape(out));
  RequireDestinations({out}, {file, FLAGS_init_net});
  const std::string dot = FLAGS_passes ? DotOfOptimizedNet(file) : DotOfWrittenNet(file);
  if (out.empty()) return fmt::print("{}", dot);
  AboutFile(out, [&] {
    AtomicFile written(out);
    is_picture ? RunGraphviz(dot, extension.substr(1), written.temporary_path())
               : written.Write(dot);
    written.Commit();
  });
}

}  // namespace doppio::cli
