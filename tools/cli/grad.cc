#include <algorithm>

#include "doppio/core/io/net_file.h"
#include "doppio/core/net.h"
#include "doppio/operators/autograd/check.h"
#include "doppio/operators/autograd/optimizer.h"
#include "doppio/utils/file.h"
#include "doppio/utils/text.h"
#include "tools/cli/commands.h"
#include "tools/cli/flags.h"
#include "tools/cli/inputs.h"
#include "tools/cli/setup.h"

namespace doppio::cli {
namespace {

// What the init net would make, without making it if its types can be told, and the weight files,
// less what is fed as an input.
std::map<std::string, TensorType> GivenWeightTypes(const NetDef& init) {
  DOPPIO_ENFORCE(!FLAGS_init_net.empty() || !FLAGS_weights.empty(),
                 "--optimizer needs --init_net or --weights, to know the weights from the inputs");
  std::map<std::string, TensorType> types;
  AboutFile(FLAGS_init_net, [&] { types = WeightTypes(init, OptionsFromFlags()); });
  for (const auto& [name, tensor] : ReadWeights()) types[name] = tensor.type();
  for (const auto& [name, tensor] : ReadInputsAndFirstBatch()) types.erase(name);
  return types;
}

std::string InitNetPath() {
  return FLAGS_output_init_net.empty() ? InitNetBeside(FLAGS_output_net) : FLAGS_output_init_net;
}

void WriteTrainingNets(const std::string& file, const NetDef& forward) {
  DOPPIO_ENFORCE(IsGiven("learning_rate"), "--optimizer needs --learning_rate");

  NetDef init = FLAGS_init_net.empty() ? NetDef() : ReadNet(FLAGS_init_net);
  const TrainingRequest request = {FLAGS_loss,
                                   ParseOptimizer(FLAGS_optimizer),
                                   static_cast<float>(FLAGS_learning_rate),
                                   GivenWeightTypes(init),
                                   Split(FLAGS_wrt, ','),
                                   FLAGS_dense};
  NetDef net;
  AboutFile(file, [&] { net = MakeTrainingNet(forward, request, init); });
  WriteNet(InitNetPath(), init);
  WriteNet(FLAGS_output_net, net);
  fmt::print("Wrote {}, and {} to be its --init_net.{}\n", Escape(FLAGS_output_net),
             Escape(InitNetPath()),
             FLAGS_weights.empty() ? "" : " Each run needs --weights too, also to resume.");
}

void CompareGradients(const std::string& file, const NetDef& forward,
                      const GradientRequest& request) {
  Setup setup(file);
  std::map<std::string, Tensor> values = std::move(setup.first_batch);
  values.merge(setup.inputs);
  values.merge(setup.weights);
  std::vector<GradientCheck> checks;
  AboutFile(file, [&] { checks = CheckGradients(forward, request, values, OptionsFromFlags()); });
  for (const GradientCheck& check : checks) {
    fmt::print("{:<6}{}: generated {:.6g}, measured {:.6g}\n", check.passed ? "ok" : "WRONG",
               Escape(check.blob), check.generated, check.measured);
  }
  const auto wrong = std::ranges::find(checks, false, &GradientCheck::passed);
  DOPPIO_ENFORCE(wrong == checks.end(), "the gradient of {} differs from finite differences",
                 Quote(wrong->blob));
}

}  // namespace

void Grad(const std::string& path) {
  DOPPIO_ENFORCE(FLAGS_check || !FLAGS_output_net.empty(), "grad needs --output_net=F, or --check");
  DOPPIO_ENFORCE(!FLAGS_optimizer.empty() || !IsGiven("learning_rate"),
                 "--learning_rate needs --optimizer");
  const std::string file = NetFile(path);
  DOPPIO_ENFORCE(FLAGS_optimizer.empty() || (FLAGS_output.empty() && FLAGS_output_grad.empty()),
                 "--optimizer takes a --loss, not --output");
  const bool writes_init = !FLAGS_optimizer.empty() && !FLAGS_output_net.empty();
  RequireDestinations({FLAGS_output_net, writes_init ? InitNetPath() : ""},
                      {file, FLAGS_init_net, FLAGS_weights, FLAGS_input_file});
  const NetDef forward = ReadNet(file);
  const GradientRequest request = {.loss = FLAGS_loss,
                                   .outputs = Split(FLAGS_output, ','),
                                   .output_gradients = Split(FLAGS_output_grad, ','),
                                   .wrt = Split(FLAGS_wrt, ','),
                                   .dense = FLAGS_dense};
  if (FLAGS_check) CompareGradients(file, forward, request);
  if (FLAGS_output_net.empty()) return;

  if (!FLAGS_optimizer.empty()) return WriteTrainingNets(file, forward);
  BackwardNet backward;
  AboutFile(file, [&] { backward = AddGradients(forward, request); });
  WriteNet(FLAGS_output_net, backward.net);
  std::vector<std::string> names;
  names.reserve(backward.gradients.size());
  for (const Gradient& gradient : backward.gradients) {
    names.push_back(Escape(gradient.is_sparse() ? gradient.indices + " with " + gradient.values
                                                : gradient.values));
  }
  fmt::print("Wrote {}, which computes {}.\n", Escape(FLAGS_output_net), Join(names, ", "));
}

}  // namespace doppio::cli
