// Every linked operator is called with wrong counts, types, shapes, arguments, ids and lengths.

#include <gflags/gflags.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "doppio/tests/robustness/mutations.h"
#include "doppio/tests/support/fresh_memory.h"
#include "doppio/utils/text.h"

DEFINE_int32(seeds, 16, "the trials of each operator");
DEFINE_int32(first_seed, 0, "the seed of the first");
DEFINE_string(operators, "", "only these: A,B");
DEFINE_bool(show_trials, false, "print each trial before it runs, to see which one crashes");

namespace doppio::test {
namespace {

struct Outcome {
  std::string error;
  std::vector<Tensor> outputs;
};

std::string ToString(const Outcome& outcome) {
  std::string text = outcome.error.empty() ? "a result" : outcome.error;
  for (const Tensor& output : outcome.outputs) text += Format(", {}", output.type());
  return text;
}

// With `before`, the same net runs on those inputs first, whatever comes of that.
Outcome Attempt(const Trial& trial, Device device, int poison, const Trial* before = nullptr) {
  NetDef def;
  *def.add_op() = trial.op;
  *def.mutable_external_input() = trial.op.input();
  Workspace workspace;
  const auto run = [&](Net& net, const std::vector<Tensor>& inputs) {
    for (size_t i = 0; i < inputs.size(); ++i) workspace.Feed(Format("x{}", i), inputs[i]);
    net.set_iteration(0);
    net.Run();
  };
  Outcome outcome;
  const ScopedMemoryLimit limit(8 << 20);
  FreshMemory::poison = poison;
  try {
    Net& net = workspace.CreateNet(def, {device, [](const std::string&) {}, testing::TempDir()});
    if (before) std::ignore = Refuses([&] { run(net, before->inputs); }, "");
    run(net, trial.inputs);
    for (const std::string& name : trial.op.output())
      outcome.outputs.push_back(workspace.Fetch(name).To(Device::Cpu()).Contiguous());
  } catch (const Error& error) {
    outcome = {error.what(), {}};
  }
  FreshMemory::poison = -1;
  return outcome;
}

// That depends on what else is in memory, and on the device.
bool RanOutOfMemory(const Outcome& outcome) {
  return outcome.error.find("out of memory") != std::string::npos;
}

bool SameBits(const Tensor& a, const Tensor& b) {
  return a.type() == b.type() && std::memcmp(a.raw_data(), b.raw_data(), a.nbytes()) == 0;
}

// The simulator fills new memory with ones.
bool HasUnwrittenElement(const Tensor& got, const Tensor& want) {
  const std::string ones(got.element_size(), '\xff');
  const std::vector<double> values = Values(want);
  const auto is_ones = [&](const Tensor& tensor, int64_t i) {
    return std::memcmp(static_cast<const char*>(tensor.raw_data()) + i * ones.size(), ones.data(),
                       ones.size()) == 0;
  };
  for (int64_t i = 0; ones.size() > 1 && i < got.numel(); ++i) {
    if (is_ones(got, i) && !is_ones(want, i) && !std::isnan(values[i])) return true;
  }
  return false;
}

// Returns what is wrong, or nothing.
std::string Judge(const Trial& trial, const Outcome& first, Device device, const Trial* before) {
  if (const std::string fault = FaultOfMessage(first.error); !fault.empty())
    return Format("the message is bad, as {}: {}", fault, first.error);
  if (RanOutOfMemory(first)) return "";
  const Outcome second = Attempt(trial, device, 0xff, before);
  if (RanOutOfMemory(second) && device.is_cpu()) return "";
  if (ToString(first) != ToString(second))
    return Format("first came {}\nand then {}", ToString(first), ToString(second));
  for (size_t i = 0; i < first.outputs.size(); ++i) {
    const Tensor &want = first.outputs[i], &got = second.outputs[i];
    if (device.is_cpu() ? !SameBits(got, want) : HasUnwrittenElement(got, want))
      return Format("output {} depends on what its memory held: {}", i, Close(got, want).message());
  }
  return "";
}

DOPPIO_DEVICE_SUITE(EveryOperator);

// Each trial runs on the CPU, and again on the device with other bytes in new memory, and every
// other time in a net that has run on other inputs.
TEST_P(EveryOperator, GivesAResultOrOurErrorAndAlwaysTheSame) {
  const ScopedThreads threads(1);
  const std::vector<std::string> chosen = Split(FLAGS_operators, ',');
  int results = 0, errors = 0;
  for (const OperatorEntry* entry : AllOperators()) {
    const std::string& name = entry->schema.name();
    if (!chosen.empty() && std::ranges::count(chosen, name) == 0) continue;
    const std::vector<Trial> firsts = FirstTrials(entry->schema);
    for (int seed = FLAGS_first_seed; seed < FLAGS_first_seed + FLAGS_seeds; ++seed) {
      Random random(std::hash<std::string>()(name) + seed);
      const Trial& valid = Pick(random, firsts);
      Trial trial = valid;
      for (int count = random.Int(1, 3); count > 0; --count) Mutate(trial, random);
      const auto describe = [&] {
        return Format("--operators={} --first_seed={} --seeds=1\n{}", name, seed, ToString(trial));
      };
      if (FLAGS_show_trials) fmt::print(stderr, "{}\n", describe());
      std::vector<Tensor> copies(trial.inputs.size());
      std::ranges::transform(trial.inputs, copies.begin(), &Tensor::Clone);

      const Outcome first = Attempt(trial, Device::Cpu(), 0);
      ++(first.error.empty() ? results : errors);
      // Odd arguments could make much of the valid inputs, and the limit does not hold on a GPU.
      const bool reuses = seed % 2 && trial.op.SerializeAsString() == valid.op.SerializeAsString();
      std::string fault = Judge(trial, first, device(), reuses ? &valid : nullptr);
      if (!std::ranges::equal(trial.inputs, copies, SameBits)) fault = "it wrote to an input";
      if (fault.empty()) continue;
      ADD_FAILURE() << describe() << "\n" << fault;
      break;
    }
  }
  fmt::print("{} results and {} errors\n", results, errors);
  // Trials that were all refused would reach no kernel.
  if (chosen.empty()) {
    EXPECT_GT(results, errors / 4);
    EXPECT_GT(errors, results / 4);
  }
}

}  // namespace
}  // namespace doppio::test
