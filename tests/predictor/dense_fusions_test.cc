// The fusions of operators/dense, against the same nets as written.

#include <cmath>

#include "doppio/core/predictor.h"
#include "doppio/tests/support/nets.h"
#include "doppio/tests/support/support.h"

namespace doppio::test {
namespace {

using enum DataType;
using Names = std::vector<std::string>;

DOPPIO_DEVICE_SUITE(DenseFusions);

// Small whole numbers, whose sums of products are exact in any order.
Tensor Whole(Random& random, const Dims& shape, DataType dtype = kFloat) {
  return random.Uniform(kInt32, shape, -2, 2).To(dtype);
}

Tensor With(const Tensor& tensor, int64_t position, double value) {
  std::vector<double> values = Values(tensor);
  values[position] = value;
  return MakeTensor(tensor.dtype(), tensor.shape(), values);
}

// Expects the outputs of the net as written on the CPU, and returns the operators that ran.
Names CheckAndList(Device device, const Names& lines, const NamedTensors& weights,
                   const NamedTensors& request, const Names& outputs = {"y"}) {
  Names inputs, ran;
  for (const auto& [name, tensor] : request) inputs.push_back(name);
  const NetDef net = MakeNet(lines);
  const std::vector<Tensor> want =
      Predictor(net, weights, inputs, outputs, {{}, false}).Run(request);
  std::vector<Tensor> got;
  const Predictor fast(net, weights, inputs, outputs, {{device, {}}});
  for (const OperatorProfile& op : fast.Profile(request, got)) ran.push_back(op.type);
  for (size_t i = 0; i < want.size(); ++i) EXPECT_TRUE(Close(got[i], want[i])) << outputs[i];
  return ran;
}

TEST_P(DenseFusions, ALayerWhoseWeightChangesTakesItsRelu) {
  Random random(1);
  for (const auto& [m, n, k] : {std::tuple(3, 17, 12),
                                {41, 53, 8},
                                {43, 50, 35},
                                {9, 1, 20},
                                {2, 5, 0},
                                {0, 4, 3},
                                {2, 8, 4100},
                                {1, 3, 33000}}) {
    for (const DataType dtype : {kFloat, m % 2 ? kDouble : kFloat16}) {
      for (const std::string type : {"FC", "FCTransposed"}) {
        SCOPED_TRACE(Format("{} {} m={} n={} k={}", type, dtype, m, n, k));
        const NamedTensors request = {
            {"x", Whole(random, {1, m, k}, dtype)},
            {"w", Whole(random, type == "FC" ? Dims{n, k} : Dims{k, n}, dtype)},
            {"b", With(Whole(random, {n}, dtype), 0, n > 1 ? NAN : 0)}};
        EXPECT_EQ(CheckAndList(device(), {type + " x,w,b y axis=2", "Relu y y"}, {}, request),
                  Names{type + "Relu"});
      }
    }
  }
}

TEST(PackedLayers, SkipZerosButNotInfinitiesOrNaNs) {
  const Names net = {"FC x,w0,b0 h", "Relu h h", "FC h,w1,b1 g", "Relu g g", "FC g,w2,b2 y"};
  ForEachInstructionSet(Device::Cpu(), [&] {
    Random random(2);
    for (int trial = 0; trial < 16; ++trial) {
      const ScopedThreads threads(1 + trial % 3);
      const Dims widths = {5, random.Int(30, 200), random.Int(1, trial == 0 ? 1200 : 250),
                           random.Int(20, 130)};
      NamedTensors weights;
      for (int i = 0; i < 3; ++i) {
        weights.emplace_back(Format("w{}", i), Whole(random, {widths[i + 1], widths[i]}));
        weights.emplace_back(Format("b{}", i), Whole(random, {widths[i + 1]}));
      }
      Tensor x = Whole(random, {trial % 4 == 1 ? 101 : random.Int(1, 9), 5});
      Tensor& spoiled = trial % 8 < 6 ? weights[4].second : x;
      if (trial % 2 == 0) spoiled = With(spoiled, 3, trial < 8 ? INFINITY : NAN);
      EXPECT_EQ(CheckAndList({}, net, weights, {{"x", x}}), Names{"PackedLayers"}) << trial;
    }
  });
}

TEST_P(DenseFusions, TheInteractionIsOneOperatorForAnyPairs) {
  ForEachInstructionSet(device(), [&] {
    Random random(3);
    for (int trial = 0; trial < 32; ++trial) {
      const bool stacks = trial & 1, leads = trial & 2;
      const int64_t batch = trial % 5 ? random.Int(1, 21) : trial % 3;
      const int64_t features = random.Int(1, 20);
      const int64_t width = trial & 4 ? 4 * random.Int(1, 30) : random.Int(1, 20);
      NamedTensors request = {{"lead", Whole(random, {batch, random.Int(1, 20)})}};
      Names net = {"BatchMatMul t,t z trans_b=1", "Flatten z flat", "BatchGather flat,pairs y"};
      std::string sources;
      for (int i = 0; stacks && i < features; ++i) {
        request.emplace_back(Format("f{}", i), Whole(random, {batch, width}));
        sources += Format("{}f{}", i ? "," : "", i);
      }
      if (stacks) net.insert(net.begin(), "Concat " + sources + " t,sizes axis=1 add_axis=1");
      if (!stacks) request.emplace_back("t", Whole(random, {batch, features, width}));
      if (leads) net.emplace_back("Concat lead,y r,widths axis=1");
      Tensor& last = request.back().second;
      if (batch > 0 && trial % 3 == 0) last = With(last, last.numel() - 1, INFINITY);
      const Tensor pairs = random.Uniform(trial & 8 ? kInt32 : kInt64, {random.Int(1, 300)}, 0,
                                          features * features - 1);
      EXPECT_EQ(CheckAndList(device(), net, {{"pairs", pairs}}, request, {leads ? "r" : "y"}),
                Names{"DotInteraction"})
          << trial;
    }
  });
}

TEST_P(DenseFusions, TheInteractionLeavesWhatItCannotDo) {
  Random random(4);
  const Names net = {"BatchMatMul t,t z trans_b=1", "Flatten z flat", "BatchGather flat,pairs dots",
                     "Concat lead,dots y axis=1"};
  const NamedTensors weights = {{"pairs", MakeTensor(kInt32, {2}, {1, 8})}};
  const auto request = [&](const Dims& stack, const Dims& lead, DataType dtype = kFloat) {
    return NamedTensors{{"t", Whole(random, stack, dtype)}, {"lead", Whole(random, lead, dtype)}};
  };
  CheckAndList(device(), net, weights, request({2, 3, 4}, {2, 1}, kDouble));
  CheckAndList(device(), net, weights, request({2, 3, 4}, {2, 0}));
  CheckAndList(device(), net, weights, request({2, 3, 0}, {2, 1}));
  CheckAndList(device(), net, weights, request({1, 13, 1024}, {1, 1}));
  const Predictor predictor(MakeNet(net), weights, {"t", "lead"}, {"y"}, {{device(), {}}});
  EXPECT_TRUE(Refuses([&] { predictor.Run(request({2, 2, 4}, {2, 1})); }, "op 2 (BatchGather)"));
  EXPECT_TRUE(Refuses([&] { predictor.Run(request({2, 3, 4}, {3, 1})); }, "op 3 (Concat)"));
}

// Few names, so that the patterns meet overwritten, shared and fetched blobs all the time.
TEST_P(DenseFusions, RandomGraphsGiveTheirResultsAsWritten) {
  Random random(5);
  const Names blobs = {"a", "b", "c", "d", "e", "f"};
  int fused = 0;
  for (int trial = 0; trial < (device().is_cpu() ? 400 : 40); ++trial) {
    const auto other_than = [&](const Names& taken) {
      std::string name;
      while (name.empty() || std::ranges::contains(taken, name)) name = blobs[random.Int(0, 5)];
      return name;
    };
    // Between the steps, each blob that is not in `odd` holds a [4, 4] matrix.
    Names net, odd;
    const auto write = [&](const std::string& name, bool is_square) {
      std::erase(odd, name);
      if (!is_square) odd.push_back(name);
      return name;
    };
    const auto maybe_overwrite = [&](const Names& needed) {
      if (random.Int(0, 7) == 0) net.push_back("Negative w " + write(other_than(needed), true));
    };
    std::string last;
    for (int step = 0; step < 2; ++step) {
      const std::string x = other_than(odd), y = other_than(odd), t = other_than({x, y});
      if (step == 1 || trial % 2 == 0) {
        net.push_back(Format("FC {},{},bias {}", x, random.Int(0, 1) ? y : "w", write(t, true)));
        maybe_overwrite({t});
        net.push_back(Format("Relu {} {}", t, last = write(other_than({}), true)));
        continue;
      }
      const std::string z = other_than({t, x}), flat = other_than({z, x}),
                        dots = other_than({flat, x});
      net.push_back(Format("Concat {},{} {},sizes axis=1 add_axis=1", x, y, write(t, false)));
      maybe_overwrite({t});
      net.push_back(Format("BatchMatMul {0},{0} {1} trans_b=1", t, write(z, false)));
      net.push_back(Format("Flatten {} {}", z, write(flat, true)));
      net.push_back(Format("BatchGather {},pairs {}", flat, write(dots, true)));
      maybe_overwrite({dots});
      const std::string lead = other_than(odd);
      net.push_back(Format("Concat {},{} y axis=1", lead, dots));
    }
    SCOPED_TRACE(testing::PrintToString(net));
    NamedTensors request;
    for (const std::string& name : blobs) request.emplace_back(name, Whole(random, {4, 4}));
    Names outputs = {last};
    if (trial % 2) outputs.emplace_back("y");
    if (trial % 3 == 0) outputs.push_back(other_than({last}));
    const NamedTensors weights = {{"w", Whole(random, {4, 4})},
                                  {"bias", Whole(random, {4})},
                                  {"pairs", random.Uniform(kInt32, {4}, 0, 3)}};
    const Names ran = CheckAndList(device(), net, weights, request, outputs);
    fused += std::ranges::count(ran, "DotInteraction") + std::ranges::count(ran, "FCRelu");
  }
  EXPECT_GT(fused, device().is_cpu() ? 150 : 15);
}

}  // namespace
}  // namespace doppio::test
