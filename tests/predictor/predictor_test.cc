#include "doppio/core/predictor.h"

#include <thread>

#include "doppio/tests/support/nets.h"
#include "doppio/tests/support/support.h"

namespace doppio::test {
namespace {

using enum DataType;
using Doubles = std::vector<double>;

Tensor Floats(const Doubles& values) { return MakeTensor(kFloat, {std::ssize(values)}, values); }

DOPPIO_DEVICE_SUITE(Predictors);

TEST_P(Predictors, TakeInputsByNameAndNeverWriteThem) {
  const Predictor predictor(MakeNet({"Mul x,w x", "Sub x,z y"}),
                            {{"w", Floats({10})}, {"z", Floats({99})}}, {"x", "z"},
                            {"y", "x", "w", "z"}, {{device(), {}}});
  const Tensor x = Floats({1, 2}), z = Floats({3});
  for (const NamedTensors& inputs :
       {NamedTensors{{"x", x}, {"z", z}}, NamedTensors{{"z", z}, {"x", x}}}) {
    const std::vector<Tensor> outputs = predictor.Run(inputs);
    EXPECT_EQ(Values(outputs[0]), (Doubles{7, 17}));
    EXPECT_EQ(Values(outputs[1]), (Doubles{10, 20}));
    EXPECT_EQ(Values(outputs[2]), Doubles{10});
    EXPECT_EQ(Values(outputs[3]), Doubles{3});
  }
  EXPECT_EQ(Values(x), (Doubles{1, 2}));
  EXPECT_TRUE(Refuses([&] { predictor.Run({{"x", x}}); }, "the input \"z\" is missing"));
  EXPECT_TRUE(Refuses([&] { predictor.Run({{"x", x}, {"z", z}, {"w", z}}); },
                      "\"w\" is not one of the inputs"));
  EXPECT_TRUE(Refuses([&] { predictor.Run({{"x", x}, {"x", x}}); }, "given twice"));
}

TEST_P(Predictors, KeepStateWhateverIsAskedFor) {
  Predictor predictor(MakeNet({"Negative total y", "Add total,x total",
                               "Scale total doubled scale=2.0", "Copy doubled last"}),
                      {{"total", Floats({0})}}, {"x"}, {"y"}, {{device(), {}}});
  std::vector<std::jthread> callers(3);
  for (std::jthread& caller : callers) {
    caller = std::jthread([&] {
      for (int i = 0; i < 20; ++i) predictor.Run({{"x", Floats({1})}});
    });
  }
  callers.clear();
  EXPECT_EQ(Values(predictor.State().at(0).second), Doubles{60});
  EXPECT_EQ(predictor.iteration(), 60);
  predictor.Restore({{"total", Floats({5})}}, 2);
  EXPECT_EQ(Values(predictor.Run({{"x", Floats({1})}})[0]), Doubles{-5});
}

TEST(Predictor, DropsAndFoldsOnlyWhatCannotMatter) {
  const Predictor predictor(
      MakeNet({"Exp w e", "Log label unused", "UniformFill w noise", "Sum x,e,noise y"}),
      {{"w", Floats({0})}}, {"x", "label"}, {"y"});
  std::vector<Tensor> first, second;
  const std::vector<OperatorProfile> ran = predictor.Profile({{"x", Floats({1})}}, first);
  ASSERT_EQ(ran.size(), 2);
  EXPECT_EQ(ran[0].label, "op 2 (UniformFill)");
  predictor.Run({{"x", Floats({1})}}, second);
  EXPECT_NE(Values(first[0]), Values(second[0]));
  EXPECT_NEAR(Values(first[0])[0], 2.5, 0.5);
}

TEST(Predictor, AnUnusedInputCannotTakeThePlaceOfAConstant) {
  const Tensor one = MakeTensor(kFloat, {1, 1}, {1}), other = Floats({100});
  const Predictor predictor(MakeNet({"Negative b c", "FC x,w,c y"}),
                            {{"w", one}, {"b", Floats({5})}}, {"x", "c", "w_packed"}, {"y"});
  EXPECT_EQ(Values(predictor.Run({{"x", one}, {"c", other}, {"w_packed", other}})[0]), Doubles{-4});
}

TEST(Predictor, DrawsIntoOneBlobDifferAndSurvivePruning) {
  const NetDef net = MakeNet({"GaussianFill x t", "Copy t a", "GaussianFill x t", "Copy t b"});
  const std::vector<Tensor> both =
      Predictor(net, {}, {"x"}, {"a", "b"}, {{}, false}).Run({{"x", Floats({0, 0})}});
  EXPECT_FALSE(Close(both[0], both[1]));
  EXPECT_TRUE(Close(Predictor(net, {}, {"x"}, {"b"}).Run({{"x", Floats({0, 0})}})[0], both[1]));
}

// A DLRM with three tables, and requests of any size.
struct Dlrm {
  explicit Dlrm(Random& random, int64_t width = 6, int64_t hidden = 21) : width(width) {
    const auto add_layer = [&](const char* name, int64_t columns, int64_t depth) {
      weights.emplace_back(Format("{}_w", name),
                           random.Uniform(kFloat, {columns, depth}, -0.3, 0.3));
      weights.emplace_back(Format("{}_b", name), random.Uniform(kFloat, {columns}));
    };
    add_layer("b0", hidden, 5);
    add_layer("b1", width, hidden);
    add_layer("t0", hidden, width + 7);
    add_layer("t1", 1, hidden);
    for (const char* table : {"e0", "e1", "e2"})
      weights.emplace_back(table, random.Uniform(kFloat, {30, width}));
    weights.emplace_back("pairs", MakeTensor(kInt32, {7}, {4, 8, 9, 12, 13, 14, 3}));
  }

  Predictor Make(bool optimize, Device device = {}) const {
    return {MakeNet({"FC dense,b0_w,b0_b h", "Relu h h", "FC h,b1_w,b1_b x", "Relu x x",
                     "SparseLengthsSum e0,ids,lengths p0", "SparseLengthsSum e1,ids,lengths p1",
                     "SparseLengthsSum e2,ids,lengths p2",
                     "Concat x,p0,p1,p2 t,sizes axis=1 add_axis=1", "BatchMatMul t,t z trans_b=1",
                     "Flatten z flat", "BatchGather flat,pairs dots", "Concat x,dots r axis=1",
                     "FC r,t0_w,t0_b h", "Relu h h", "FC h,t1_w,t1_b logit", "Tanh logit s",
                     "Sigmoid s y"}),
            weights,
            {"dense", "ids", "lengths"},
            {"y"},
            {{device, {}}, optimize}};
  }

  static NamedTensors Request(Random& random, int64_t batch) {
    const Tensor lengths = random.Uniform(kInt32, {batch}, 0, 4);
    int64_t ids = 0;
    for (const double length : Values(lengths)) ids += length;
    return {{"dense", random.Uniform(kFloat, {batch, 5})},
            {"ids", random.Uniform(kInt64, {ids}, 0, 29)},
            {"lengths", lengths}};
  }

  int64_t width;
  NamedTensors weights;
};

TEST_P(Predictors, GiveDlrmsResultsAsWrittenAtAnySize) {
  ForEachInstructionSet(device(), [&] {
    Random random(1);
    for (int trial = 0; trial < (device().is_cpu() ? 8 : 1); ++trial) {
      const Dlrm dlrm(random, random.Int(1, 40), trial == 7 ? 1100 : random.Int(1, 150));
      const Predictor fast = dlrm.Make(true, device()), plain = dlrm.Make(false);
      for (const int64_t batch : {1, 0, 2, 7, 130, 1}) {
        const NamedTensors request = Dlrm::Request(random, batch);
        ASSERT_TRUE(Close(fast.Run(request)[0], plain.Run(request)[0], 2e-5))
            << trial << " " << batch;
      }
    }
  });
}

TEST(Predictor, FusesDlrmIntoFiveOperatorsWhoseBitsIgnoreTheThreadCount) {
  Random random(2);
  const Predictor predictor = Dlrm(random, 64, 700).Make(true);
  for (const int64_t batch : {1, 20, 301}) {
    const NamedTensors request = Dlrm::Request(random, batch);
    const auto run = [&](int threads) {
      const ScopedThreads scope(threads);
      std::vector<Tensor> outputs;
      EXPECT_EQ(predictor.Profile(request, outputs).size(), 5);
      return outputs[0];
    };
    EXPECT_TRUE(Close(run(3), run(1)));
  }
}

TEST(Predictor, AWarmCallAllocatesNothingThoughSizesVary) {
  const ScopedThreads threads(1);
  Random random(3);
  for (const bool optimize : {true, false}) {
    const Predictor predictor = Dlrm(random).Make(optimize);
    const std::vector<NamedTensors> requests = {Dlrm::Request(random, 40), Dlrm::Request(random, 3),
                                                Dlrm::Request(random, 17)};
    std::vector<Tensor> outputs;
    for (const NamedTensors& request : requests) predictor.Run(request, outputs);
    const int64_t before = AllocationCount();
    for (const NamedTensors& request : requests) predictor.Run(request, outputs);
    EXPECT_EQ(AllocationCount(), before);
    EXPECT_TRUE(requests[0][0].second.is_exclusive());
  }
}

TEST(Predictor, FusedOperatorsFailInTheWordsOfThoseTheyReplace) {
  Random random(4);
  const Dlrm dlrm(random);
  const Predictor fast = dlrm.Make(true), plain = dlrm.Make(false);
  const NamedTensors good = Dlrm::Request(random, 9);
  const int64_t ids = good[1].second.numel();
  for (const auto& [input, bad] :
       std::vector<std::pair<int, Tensor>>{{0, Tensor(kFloat, {9, 4})},
                                           {0, Tensor(kDouble, {9, 5})},
                                           {0, Tensor(kInt32, {9, 5})},
                                           {0, Tensor(kFloat, {5})},
                                           {0, random.Uniform(kFloat, {8, 5})},
                                           {1, random.Uniform(kInt64, {ids}, 30, 40)},
                                           {1, random.Uniform(kInt64, {ids + 1}, 0, 9)},
                                           {2, random.Uniform(kFloat, {9})}}) {
    NamedTensors request = good;
    request[input].second = bad;
    std::string message = "none";
    try {
      plain.Run(request);
    } catch (const Error& error) {
      message = error.what();
    }
    EXPECT_TRUE(Refuses([&] { fast.Run(request); }, message)) << message;
    EXPECT_TRUE(Close(fast.Run(good)[0], plain.Run(good)[0], 1e-5));
  }
}

TEST_P(Predictors, ServeManyThreadsAtOnce) {
  Random random(5);
  const Predictor predictor = Dlrm(random).Make(true, device());
  std::vector<std::jthread> callers(4);
  for (std::jthread& caller : callers) {
    const NamedTensors request = Dlrm::Request(random, random.Int(1, 30));
    caller = std::jthread([&, request, want = predictor.Run(request)[0]] {
      std::vector<Tensor> outputs;
      for (int i = 0; i < (device().is_cpu() ? 300 : 3); ++i) {
        predictor.Run(request, outputs);
        EXPECT_TRUE(Close(outputs[0], want));
      }
    });
  }
}

// Few names, so that the patterns of the fusions meet overwritten and shared blobs all the time.
TEST(Predictor, RandomGraphsGiveTheirResultsAsWritten) {
  Random random(6);
  const std::vector<std::string> blobs = {"a", "b", "c", "d", "state", "e", "f"};
  int fused = 0;
  for (int trial = 0; trial < 2000; ++trial) {
    std::string last = "a";
    std::vector<std::string> lines = {"Copy b e", "Tanh w f"};
    for (int i = random.Int(1, 12); i > 0; --i) {
      const auto any = [&] { return blobs[random.Int(0, blobs.size() - 1)]; };
      const std::string x = random.Int(0, 2) ? last : any(), y = any(), out = last = any();
      const std::vector<std::string> choices = {
          Format("Add {},{} {}", x, y, out),
          Format("Mul {},{} {}", y, x, out),
          Format("Sub {},bias {}", x, out),
          Format("Relu {} {}", x, out),
          Format("Tanh {} {}", x, out),
          Format("Flatten {} {}", x, out),
          x == out ? Format("Abs {0} {0}", x) : Format("FC {},w,bias {}", x, out),
          x == out ? Format("Negative {0} {0}", x)
                   : Format("SparseLengthsSum {},ids,lengths {}", x, out)};
      lines.push_back(choices[random.Int(0, choices.size() - 1)]);
    }
    const NetDef net = MakeNet(lines);
    SCOPED_TRACE(net.ShortDebugString());
    const int64_t n = random.Int(1, 13);
    const auto square = [&] { return random.Uniform(kFloat, {n, n}, -0.5, 0.5); };
    const NamedTensors weights = {{"w", square()},
                                  {"c", square()},
                                  {"state", square()},
                                  {"bias", random.Uniform(kFloat, {n})}};
    const std::vector<std::string> inputs = {"a", "b", "d", "ids", "lengths"};
    std::vector<std::string> outputs = {last};
    if (last != "e" && trial % 3 == 0) outputs.emplace_back("e");
    const Predictor fast(net, weights, inputs, outputs),
        plain(net, weights, inputs, outputs, {{}, false});
    std::vector<Tensor> got;
    for (int call = 0; call < 3; ++call) {
      const NamedTensors request = {{"a", square()},
                                    {"b", square()},
                                    {"d", square()},
                                    {"ids", random.Uniform(kInt32, {n}, 0, n - 1)},
                                    {"lengths", random.Uniform(kInt32, {n}, 1, 1)}};
      for (const OperatorProfile& op : fast.Profile(request, got))
        fused += !op.label.contains(op.type);
      const std::vector<Tensor> want = plain.Run(request);
      for (size_t i = 0; i < want.size(); ++i) ASSERT_TRUE(Close(got[i], want[i], 1e-4));
    }
    for (size_t i = 0; i < fast.State().size(); ++i)
      ASSERT_TRUE(Close(fast.State()[i].second, plain.State()[i].second, 1e-4));
  }
  EXPECT_GT(fused, 500);
}

}  // namespace
}  // namespace doppio::test
