#include "tools/cli/setup.h"

#include <algorithm>
#include <cstdio>
#include <filesystem>
#include <ranges>

#include "doppio/core/io/net_file.h"
#include "doppio/core/net_writer.h"
#include "doppio/core/predictor.h"
#include "doppio/utils/file.h"
#include "doppio/utils/text.h"
#include "tools/cli/flags.h"
#include "tools/cli/generate.h"
#include "tools/cli/inputs.h"

namespace doppio::cli {
namespace {

// Feeds the inputs that are best narrowed again, and returns them. Fails if that is not enough.
std::set<std::string> NarrowInputs(const NetDef& def, const Net& net, Workspace& workspace,
                                   const std::map<std::string, Tensor>& weights,
                                   const std::map<std::string, Tensor>& fed) {
  Facts known;
  for (const auto& [name, tensor] : weights) known[name] = BlobFacts::Of(tensor);
  const TypeSet types = BestNarrowing(def, std::move(known), fed, {.counts_flops = false});
  std::set<std::string> narrowed;
  for (const auto& [name, tensor] : fed) {
    if (!types.contains(tensor.dtype())) continue;
    narrowed.insert(name);
    workspace.Feed(name, Narrowed(tensor));
  }
  net.CheckTypes();
  return narrowed;
}

// Where the init net has a placeholder, a misnamed tensor would go unnoticed. `open` has the blobs
// that the net reads and no file gives.
void WarnOfMisnamed(const char* what, const std::vector<std::string>& given,
                    const std::map<std::string, std::string>& read,
                    const std::vector<std::string>& open, const NetOptions& options) {
  constexpr size_t kMostCompared = 100;
  std::vector<std::string> unread = given;
  std::erase_if(unread, [&](const std::string& name) { return read.contains(name); });
  for (const std::string& name : unread | std::views::take(kMostCompared)) {
    if (const std::string hint = Suggestion(name, open); !hint.empty())
      return options.warn(Format("the net does not read the {} {}{}", what, Quote(name), hint));
  }
  if (!read.empty() && !given.empty() && unread.size() == given.size())
    options.warn(Format("the net reads none of the {}s, such as {}", what, Quote(given[0])));
}

template <class Named>
std::vector<std::string> NamesOf(const Named& named) {
  const auto names = std::views::keys(named);
  return {names.begin(), names.end()};
}

}  // namespace

std::string NetFile(const std::string& word) {
  DOPPIO_ENFORCE(word.empty() != FLAGS_net.empty(), "name one net file, as NET or as --net=F");
  return word.empty() ? FLAGS_net : word;
}

std::string InitNetBeside(const std::string& net_file) {
  std::filesystem::path path = net_file;
  return path.replace_filename(path.stem().string() + "_init" + path.extension().string());
}

std::vector<std::string> DefaultOutputs(const NetDef& net) {
  const auto& names =
      net.external_output_size() ? net.external_output() : net.op().rbegin()->output();
  return {names.begin(), names.end()};
}

NetOptions OptionsFromFlags() {
  NetOptions options;
  if (!FLAGS_device.empty()) options.device = Device::Parse(FLAGS_device);
  if (options.device) RequireDevice(*options.device);
  options.db_folder = FLAGS_db_folder;
  options.warn = [](const std::string& message) {
    static std::set<std::string> shown;  // the init net and the net have the same to say
    if (shown.insert(message).second) fmt::print(stderr, "doppio: warning: {}\n", message);
  };
  return options;
}

void RequireDestinations(const std::vector<std::string>& files,
                         const std::vector<std::string>& sources) {
  std::set<std::filesystem::path> taken;
  for (const std::string& list : sources) {
    for (const std::string& source : Paths(list))
      taken.insert(std::filesystem::weakly_canonical(std::filesystem::absolute(source)));
  }
  for (const std::string& file : files) {
    if (file.empty()) continue;
    AboutFile(file, [&] {
      DOPPIO_ENFORCE(
          taken.insert(std::filesystem::weakly_canonical(std::filesystem::absolute(file))).second,
          "another flag names it too, so it will not be overwritten");
      const AtomicFile probe(file);
    });
  }
}

Setup::Setup(const std::string& file, bool generate) : def(ReadNet(file)) {
  const NetOptions options = OptionsFromFlags();
  DOPPIO_ENFORCE(def.op_size() > 0, "{}: the net has no operators", Escape(file));
  const auto lay_over = [](std::map<std::string, Tensor>& under, NamedTensors over) {
    for (auto& [name, tensor] : over) under[name] = std::move(tensor);
  };
  if (!FLAGS_init_net.empty()) {
    const NetDef init = ReadNet(FLAGS_init_net);
    DOPPIO_ENFORCE(!InputsOf(def).empty() || InputsOf(init).empty(),
                   "the init net {} needs inputs, and the net {} has none; are they swapped?",
                   Quote(FLAGS_init_net), Quote(file));
    AboutFile(FLAGS_init_net, [&] { lay_over(weights, RunInitNet(init, options)); });
  }
  NamedTensors from_files = ReadWeights();
  const std::vector<std::string> weight_names = NamesOf(from_files);
  lay_over(weights, std::move(from_files));
  lay_over(inputs, ReadInputs());
  if (!FLAGS_batches.empty()) lay_over(first_batch, ReadTensors(BatchFiles()[0]));
  std::map<std::string, Tensor> fed = first_batch;
  fed.insert(inputs.begin(), inputs.end());
  for (const auto& [name, tensor] : fed) weights.erase(name);

  // A missing input matters only if what is wanted depends on it, which is for the caller to tell.
  Workspace workspace;
  for (const auto* given : {&weights, &fed}) {
    for (const auto& [name, tensor] : *given) workspace.Feed(name, tensor);
  }
  for (const OperatorDef& op : def.op()) {
    for (const std::string& name : op.input()) workspace.CreateBlob(name);
  }
  AboutFile(file, [&] {
    const Net net(def, workspace, options);
    for (const Net::Input& input : net.inputs()) read[input.name] = net.label(input.first_reader);
    for (const auto& [name, op] : net.LastWriters()) written.insert(name);
    const std::set<std::string> in_files(weight_names.begin(), weight_names.end());
    std::vector<std::string> open = NamesOf(read);
    std::erase_if(open,
                  [&](const auto& name) { return fed.contains(name) || in_files.contains(name); });
    WarnOfMisnamed("input", NamesOf(fed), read, open, options);
    WarnOfMisnamed("weight", weight_names, read, open, options);
    if (!PassesTypeCheck(net)) narrowed = NarrowInputs(def, net, workspace, weights, fed);
    if (generate) lay_over(inputs, GenerateInputs(def, net, workspace));
  });
  for (const auto& [name, tensor] : first_batch) {
    if (tensor.dtype() == DataType::kFloat || tensor.dtype() == DataType::kInt32)
      narrowed.insert(name);
  }
  for (auto* given : {&inputs, &first_batch}) {
    for (auto& [name, tensor] : *given)
      tensor = narrowed.contains(name) ? Narrowed(tensor) : tensor;
  }
}

}  // namespace doppio::cli
