#include "tools/cli/flags.h"

#include <gflags/gflags.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <set>

#include "doppio/utils/error.h"
#include "doppio/utils/text.h"

DEFINE_string(net, "", "the net, in place of NET");
DEFINE_string(init_net, "", "a net that runs once before, to make the weights");
DEFINE_string(weights, "", "weights by name, from .npz, .safetensors or minidb files: F[,F]");
DEFINE_string(input_file, "", "inputs by name, likewise; with --input, an .npy or BlobProto each");
DEFINE_string(input, "", "the names of those files, or of generated inputs: a,b");
DEFINE_string(input_dims, "", "the shapes of generated inputs: \"1,3;8\"");
DEFINE_string(input_type, "float", "their types: \"float;int64\"");
DEFINE_string(batches, "", "a folder of such files, one for each iteration, in name order");
DEFINE_string(output, "", "the blobs wanted: y,z, or * for all (default: the net's outputs)");
DEFINE_string(output_file, "",
              "an .npz, .safetensors, .minidb or .npy file; for draw .dot, .svg, .png or .pdf");
DEFINE_string(output_folder, "", "write them to a folder, an .npy file each; for shard, the nets");
DEFINE_int64(iter, 1, "iterations (default: 1, or for bench as many as fill a second)");
DEFINE_int64(warmup, 1, "bench's iterations before the timed ones (default: 1)");
DEFINE_bool(run_individual, false, "also show each operator's time, rates and device");
DEFINE_string(trace, "", "write each operator's time as a trace that Perfetto opens");
DEFINE_int32(concurrency, 1, "the threads that call the net at once");
DEFINE_int64(batch_size, 1, "the examples in the inputs that it makes up if given none");
DEFINE_int64(ids_per_example, 1, "and the ids that each has for each table");
DEFINE_bool(json, false, "print JSON");
DEFINE_bool(markdown, false, "print the catalogue as Markdown");
DEFINE_string(device, "", "cpu, cuda or cuda:N (default: where the net says)");
DEFINE_int32(threads, 0, "the bound on threads (default: the CPUs that the process may use)");
DEFINE_string(max_memory, "",
              "the bound on tensors' memory, like 512M or 8G (default: all there is)");
DEFINE_bool(optimize, true, "run the operators exactly as written");
DEFINE_string(db_folder, ".", "the folder that Save and Load may use (default: this one)");
DEFINE_string(checkpoint, "", "save the state here now and then, at the end and on Ctrl-C");
DEFINE_int64(checkpoint_every, 0, "the iterations between saves (default: five minutes' worth)");
DEFINE_bool(resume, false, "continue from the checkpoint, up to --iter in all");
DEFINE_string(loss, "", "the blob that grad differentiates, and run watches");
DEFINE_string(output_grad, "", "in place of a loss, the blobs that feed --output's gradients");
DEFINE_string(wrt, "", "the blobs to differentiate by (default: all inputs, or all weights)");
DEFINE_bool(dense, false, "make sparse gradients dense");
DEFINE_string(optimizer, "", "also update by sgd, adagrad, rowwise_adagrad or adam");
DEFINE_double(learning_rate, 0, "the optimizer's rate, which is positive");
DEFINE_string(output_net, "", "write the net here, as text if it ends in .pbtxt");
DEFINE_string(output_init_net, "", "and its init net here (default: NAME_init beside it)");
DEFINE_int32(ranks, 0, "the number of processes to write nets for");
DEFINE_bool(check, false, "compare with finite differences at the given inputs");
DEFINE_string(plugin, "", "shared libraries with more operators: F[,F]");
DEFINE_bool(passes, false, "draw the net as it runs, after the optimizer's passes");

namespace doppio::cli {

namespace {

struct FlagGroup {
  const char* commands;  // empty for all
  const char* flags;

  bool Serves(const std::string& command) const {
    return !*commands || std::ranges::contains(Split(commands, ' '), command);
  }
};

// In the order of the help.
constexpr FlagGroup kGroups[] = {
    {"", "plugin threads max_memory"},
    {"run bench grad shard check draw",
     "net init_net weights input_file input input_dims input_type batches output device db_folder"},
    {"run bench grad", "loss"},
    {"run bench draw convert", "output_file"},
    {"run bench shard", "output_folder"},
    {"run bench", "iter warmup run_individual trace optimize"},
    {"run", "checkpoint checkpoint_every resume"},
    {"bench", "concurrency"},
    {"bench check draw", "batch_size ids_per_example"},
    {"draw", "passes"},
    {"grad", "output_grad wrt dense optimizer learning_rate output_net output_init_net check"},
    {"shard", "ranks"},
    {"bench check ops", "json"},
    {"ops", "markdown"},
};

}  // namespace

void RefuseUnknownFlags(std::span<char* const> words) {
  std::vector<gflags::CommandLineFlagInfo> flags;
  gflags::GetAllFlags(&flags);
  std::vector<std::string> names;
  for (const gflags::CommandLineFlagInfo& flag : flags) {
    names.push_back("--" + flag.name);
    if (flag.type == "bool") names.push_back("--no" + flag.name);
  }
  // gflags would keep only the last.
  constexpr std::string_view kLists[] = {"weights", "input_file", "input",
                                         "output",  "wrt",        "plugin"};
  std::set<std::string> lists_given;
  for (size_t i = 0; i < words.size() && words[i] != std::string_view("--"); ++i) {
    const std::string_view word = words[i];
    if (word.size() < 2 || word[0] != '-') continue;
    const std::string_view given = word.substr(0, word.find('='));
    std::string name(given.substr(given.starts_with("--") ? 2 : 1));
    std::ranges::replace(name, '-', '_');
    DOPPIO_ENFORCE(std::ranges::contains(names, "--" + name), "unknown command line flag {}{}",
                   Quote(given), Suggestion("--" + name, names));
    DOPPIO_ENFORCE(lists_given.insert(name).second || !std::ranges::contains(kLists, name),
                   "--{0} is given twice; write one list, as in --{0}=a,b", name);
    // Its value may be the next word.
    gflags::CommandLineFlagInfo flag;
    i +=
        given == word && gflags::GetCommandLineFlagInfo(name.c_str(), &flag) && flag.type != "bool";
  }
}

int64_t MaxMemory() {
  const std::string& text = FLAGS_max_memory;
  double number = 0;
  const char* end = std::from_chars(text.data(), text.data() + text.size(), number).ptr;
  std::string unit = end;
  std::ranges::transform(unit, unit.begin(), [](unsigned char c) { return std::toupper(c); });
  const size_t power = std::string_view("BKMGT").find(unit.empty() ? 'B' : unit[0]);
  const bool is_unit =
      power != unit.npos && (unit.size() < 2 || unit.substr(1) == "B" || unit.substr(1) == "IB");
  const double bytes = is_unit ? std::ldexp(number, 10 * power) : 0;
  DOPPIO_ENFORCE(bytes >= 1 && bytes < 0x1p62, "--max_memory is {}, not a size like 512M or 8G",
                 Quote(text));
  return bytes;
}

void RefuseOtherCommandsFlags(const std::string& command) {
  for (const FlagGroup& group : kGroups) {
    if (group.Serves(command)) continue;
    for (const std::string& flag : Split(group.flags, ' ')) {
      DOPPIO_ENFORCE(!IsGiven(flag.c_str()), "--{} is a flag of {}, not of {}", flag,
                     Join(Split(group.commands, ' '), " and "), command);
    }
  }
}

bool IsGiven(const char* flag) { return !gflags::GetCommandLineFlagInfoOrDie(flag).is_default; }

std::string HelpText(const std::string& command) {
  std::string text = R"(Doppio runs Caffe2 nets.

Usage:
  doppio run NET [flags]      run a net, binary or text, and print or save its outputs
  doppio bench NET [flags]    time it
  doppio grad NET [flags]     write it with its backward pass, and an optimizer if asked
  doppio shard NET --ranks=N  write it as a folder of nets, for `mpirun -n N doppio run`
  doppio check NET [flags]    summarize it and list all its problems, without running it
  doppio draw NET [flags]     draw it, with shapes
  doppio convert IN OUT       between forms of a net, or tensor files and init nets
  doppio ops [NAME]           list the operators, or describe one
  doppio --version

Examples:
  doppio run examples/movies.pbtxt --init_net=examples/movies_init.pbtxt
  doppio run net.pb --weights=weights.npz --input_file=batch.npz --output_file=out.npz
  doppio bench net.pb --init_net=init.pb --input=data --input_dims=128,13 --threads=2
  doppio grad net.pb --init_net=init.pb --loss=l --optimizer=adam --learning_rate=0.01 \
      --output_net=train.pb
  doppio run train.pb --init_net=train_init.pb --batches=data --iter=1000 --checkpoint=c.safetensors
)";
  for (const FlagGroup& group : kGroups) {
    if (!command.empty() && !group.Serves(command)) continue;
    text += Format("\nFlags of {}:\n",
                   *group.commands ? Join(Split(group.commands, ' '), ", ") : "every command");
    for (const std::string& name : Split(group.flags, ' ')) {
      const gflags::CommandLineFlagInfo flag = gflags::GetCommandLineFlagInfoOrDie(name.c_str());
      text += Format("  --{:<18}{}\n", flag.default_value == "true" ? "no" + name : name,
                     flag.description);
    }
  }
  return text;
}

}  // namespace doppio::cli
