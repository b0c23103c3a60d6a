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
DEFINE_int64(size, 1024, "the elements of the valid inputs that trials start from");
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
  const ScopedMemoryLimit limit((8 << 20) + 256 * FLAGS_size);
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
bool RanOutOfMemory(const Outcome& outcome) { return outcome.error.contains("out of memory"); }

bool SameBits(const Tensor& a, const Tensor& b) {
  return a.type() == b.type() && std::memcmp(a.raw_data(), b.raw_data(), a.nbytes()) == 0;
}

// Devices add up in different orders, and differ where a result overflows or has no meaning.
bool AreModerate(const std::vector<Tensor>& tensors) {
  return std::ranges::all_of(tensors, [](const Tensor& tensor) {
    return std::ranges::all_of(Values(tensor), [](double value) { return std::abs(value) < 6e4; });
  });
}

// Returns what is wrong, or nothing.
std::string Judge(const Trial& trial, const Outcome& first, Device device, const Trial* before) {
  if (const std::string fault = FaultOfMessage(first.error); !fault.empty())
    return Format("the message is bad, as {}: {}", fault, first.error);
  if (RanOutOfMemory(first)) return "";
  // Inputs of the usual size are too small to be shared among threads.
  const ScopedThreads threads(FLAGS_size > 1024 ? 3 : 1);
  const Outcome second = Attempt(trial, device, 0xff, before);
  if (RanOutOfMemory(second)) return "";
  if (ToString(first) != ToString(second))
    return Format("first came {}\nand then {}", ToString(first), ToString(second));
  if (!device.is_cpu() && !(AreModerate(trial.inputs) && AreModerate(first.outputs))) return "";
  for (size_t i = 0; i < first.outputs.size(); ++i) {
    const Tensor &want = first.outputs[i], &got = second.outputs[i];
    const double tolerance = IsFloating(want.dtype()) ? 1e-3 + 4 * Tolerance(want.dtype()) : 0;
    if (device.is_cpu() ? !SameBits(got, want) : !Close(got, want, tolerance))
      return Format("output {} differs the second time: {}", i, Close(got, want).message());
  }
  return "";
}

struct Tally {
  int results = 0;
  int errors = 0;
};

// Each trial runs on the CPU, and again on the device with other bytes in new memory, and every
// other time in a net that has run on other inputs. Returns the first that goes wrong, or nothing.
std::string Examine(const Schema& schema, Device device, int seeds, Tally& tally) {
  const std::vector<Trial> firsts = FirstTrials(schema, FLAGS_size);
  for (int seed = FLAGS_first_seed; seed < FLAGS_first_seed + seeds; ++seed) {
    Random random(std::hash<std::string>()(schema.name()) + seed);
    const Trial& valid = Pick(random, firsts);
    Trial trial = valid;
    for (int count = random.Int(1, 3); count > 0; --count) Mutate(trial, random);
    const auto describe = [&] {
      return Format("--operators={} --first_seed={} --seeds=1\n{}\n", schema.name(), seed,
                    ToString(trial));
    };
    if (FLAGS_show_trials) fmt::print(stderr, "{}", describe());
    std::vector<Tensor> copies(trial.inputs.size());
    std::ranges::transform(trial.inputs, copies.begin(), &Tensor::Clone);

    const Outcome first = Attempt(trial, Device::Cpu(), 0);
    ++(first.error.empty() ? tally.results : tally.errors);
    // Odd arguments could make much of the valid inputs, and the limit does not hold on a GPU.
    const bool reuses = seed % 2 && trial.op.SerializeAsString() == valid.op.SerializeAsString();
    std::string fault = Judge(trial, first, device, reuses ? &valid : nullptr);
    if (!std::ranges::equal(trial.inputs, copies, SameBits)) fault = "it wrote to an input";
    if (!fault.empty()) return describe() + fault;
  }
  return "";
}

DOPPIO_DEVICE_SUITE(EveryOperator);

TEST_P(EveryOperator, GivesAResultOrOurErrorAndAlwaysTheSame) {
  const std::vector<std::string> chosen = Split(FLAGS_operators, ',');
  Tally tally;
  ForEachInstructionSet(device(), [&] {
    for (const OperatorEntry* entry : AllOperators()) {
      const std::string& name = entry->schema.name();
      if (chosen.empty() ? name.starts_with("Planted") : !std::ranges::contains(chosen, name))
        continue;
      const std::string fault = Examine(entry->schema, device(), FLAGS_seeds, tally);
      EXPECT_TRUE(fault.empty()) << fault;
    }
  });
  fmt::print("{} results and {} errors\n", tally.results, tally.errors);
  // Trials that were all refused would reach no kernel.
  if (chosen.empty()) {
    EXPECT_GT(tally.results, tally.errors / 4);
    EXPECT_GT(tally.errors, tally.results / 4);
  }
}

class PlantedOp final : public Operator<CPUContext> {
 public:
  explicit PlantedOp(bool leaves_output) : leaves_output_(leaves_output) {}

  void Run(const Operands& io, CPUContext&) override {
    if (!leaves_output_) *io.output(0).mutable_data<float>() = io.input(0).data<float>() != nullptr;
  }

 private:
  bool leaves_output_;
};

template <bool kLeavesOutput>
void Plant(Registry& registry, const char* name) {
  const auto make = [](const Arguments&) -> std::unique_ptr<Operator<CPUContext>> {
    return std::make_unique<PlantedOp>(kLeavesOutput);
  };
  registry.Define(name, make).Input("x", "").Output("y", "").Shapes([](ShapeContext& shapes) {
    shapes.SetOutput(0, DataType::kFloat, {});
  });
}

const Registration kRegistration([](Registry& registry) {
  Plant<true>(registry, "PlantedUnwritten");
  Plant<false>(registry, "PlantedUnchecked");
});

TEST(Trials, FindPlantedFaults) {
  Tally tally;
  const auto examine = [&](const char* name) {
    return Examine(FindOperator(name).schema, Device::Cpu(), 100, tally);
  };
  EXPECT_NE(examine("PlantedUnwritten").find("differs the second time"), std::string::npos);
  EXPECT_NE(examine("PlantedUnchecked").find("the message is bad"), std::string::npos);
}

}  // namespace
}  // namespace doppio::test
