// A call on a GPU gives the result of the net as written, whether or not a graph replays it.

#include <set>

#include "doppio/core/predictor.h"
#include "doppio/tests/support/nets.h"
#include "doppio/tests/support/support.h"
#include "doppio/utils/text.h"

namespace doppio::test {
namespace {

using enum DataType;

DOPPIO_DEVICE_SUITE(Replays);

TEST_P(Replays, FollowRandomGraphsThroughChangesOfValuesShapesAndPlaces) {
  Random random(1);
  const std::vector<std::string> blobs = {"a", "b", "c", "d", "e"};
  for (int trial = 0; trial < 40; ++trial) {
    std::vector<std::string> lines = {"Tanh a c", "Negative b d", "Copy b e"};
    for (int i = random.Int(1, 8); i > 0; --i) {
      const auto any = [&] { return blobs[random.Int(0, blobs.size() - 1)]; };
      const std::string x = any(), y = any(), out = any();
      const std::vector<std::string> choices = {
          Format("Add {},{} {}", x, y, out),
          Format("Tanh {} {}", x, out),
          Format("Flatten {} flat{}", x, i) + "|" + Format("Abs flat{} {}", i, out),
          Format("Reshape {},shape r{},old{}", x, i, i) + "|" +
              Format("Reshape r{},old{} back{},unused{}", i, i, i, i) + "|" +
              Format("Copy back{} {}", i, out),
          Format("ReduceFrontMean {} mean|Add state,mean state|Sub {},state {}", x, y, out),
          Format("SparseLengthsSum table,ids,lengths {}", out)};
      for (const std::string& line : Split(choices[random.Int(0, choices.size() - 1)], '|'))
        lines.push_back(line);
    }
    const NetDef net = MakeNet(lines);
    SCOPED_TRACE(net.ShortDebugString());
    const NamedTensors weights = {{"state", random.Uniform(kFloat, {4})},
                                  {"table", random.Uniform(kFloat, {9, 4})}};
    const std::vector<std::string> inputs = {"a", "b", "ids", "lengths", "shape"};
    const Predictor fast(net, weights, inputs, {"c", "e"}, {{device(), {}}});
    const Predictor plain(net, weights, inputs, {"c", "e"}, {{}, false});
    int64_t batch = 2, length = 1, width = 2;
    std::vector<Tensor> got;
    for (int call = 0; call < 16; ++call) {
      if (random.Int(0, 7) == 0) batch = random.Int(1, 3);
      if (random.Int(0, 5) == 0) length = random.Int(0, 3);
      if (random.Int(0, 7) == 0) width = 1 << random.Int(0, 2);
      const Device place = random.Int(0, 9) == 0 ? device() : Device::Cpu();
      const NamedTensors request = {{"a", random.Uniform(kFloat, {batch, 4}).To(place)},
                                    {"b", random.Uniform(kFloat, {4, batch}).Permute({1, 0})},
                                    {"ids", random.Uniform(kInt32, {batch * length}, 0, 8)},
                                    {"lengths", random.Uniform(kInt32, {batch}, length, length)},
                                    {"shape", Tensor::From<int64_t>({2}, {-1, width})}};
      random.Int(0, 15) == 0 ? void(fast.Profile(request, got)) : fast.Run(request, got);
      const std::vector<Tensor> want = plain.Run(request);
      for (size_t i = 0; i < want.size(); ++i) ASSERT_TRUE(Close(got[i], want[i], 1e-4)) << call;
    }
  }
}

TEST_P(Replays, ReportABadValueInTheWordsOfItsOperator) {
  const Predictor predictor(MakeNet({"Gather table,first a", "Tanh a b", "Gather b,second y"}),
                            {{"table", Tensor::From<float>({3}, {0, 0, 0})}}, {"first", "second"},
                            {"y"}, {{device(), {}}});
  const auto run = [&](int first, int second) {
    return predictor.Run({{"first", Tensor::From<int>({2}, {0, first})},
                          {"second", Tensor::From<int>({1}, {second})}})[0];
  };
  for (int round = 0; round < 3; ++round) {
    for (int call = 0; call < 20; ++call) EXPECT_EQ(Values(run(2, 1)), std::vector<double>{0});
    EXPECT_TRUE(round == 1
                    ? Refuses([&] { run(7, 1); }, "op 0 (Gather): indices \"first\" has 7")
                    : Refuses([&] { run(2, 2); }, "op 2 (Gather): indices \"second\" has 2"));
  }
}

TEST_P(Replays, DrawNewNumbersInEachCall) {
  const Predictor predictor(MakeNet({"Tanh x t", "UniformFill t noise", "Add t,noise y"}), {},
                            {"x"}, {"y"}, {{device(), {}}, true, Device::Cpu()});
  std::set<float> seen;
  for (int call = 0; call < 8; ++call)
    seen.insert(predictor.Run({{"x", Tensor::From<float>({1}, {0})}})[0].values<float>()[0]);
  EXPECT_EQ(seen.size(), 8);
}

TEST_P(Replays, RunningOutOfMemoryLeavesThePredictorUsable) {
  const Predictor predictor(
      MakeNet({"ConstantFill shape ones input_as_shape=1 value=1.0", "SumElements ones y"}), {},
      {"shape"}, {"y"}, {{device(), {}}});
  const auto run = [&](int64_t size) {
    return Values(predictor.Run({{"shape", Tensor::From<int64_t>({1}, {size})}})[0]);
  };
  for (int call = 0; call < 5; ++call) EXPECT_EQ(run(3), std::vector<double>{3});
  EXPECT_TRUE(Refuses([&] { run(int64_t{1} << 40); }, "out of memory"));
  for (int call = 0; call < 5; ++call) EXPECT_EQ(run(5), std::vector<double>{5});
}

}  // namespace
}  // namespace doppio::test
