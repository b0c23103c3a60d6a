// What the operators ask of the GPUs: launches, copies and waits.

#include <cuda_sim.h>

#include "doppio/tests/fusions/model.h"
#include "doppio/utils/text.h"

namespace doppio::test {
namespace {

using enum DataType;

struct Cost {
  friend bool operator==(const Cost&, const Cost&) = default;
  friend std::ostream& operator<<(std::ostream& out, const Cost& cost) {
    return out << Format("{} kernels, {} copies, {} waits", cost.kernels, cost.copies, cost.waits);
  }

  int64_t kernels, copies, waits;
};

// Of the second call, which is warm and not yet a graph. On one GPU, a call itself takes two copies
// and a wait, for the inputs and the output, and one more of each if any value is checked.
Cost CostOf(const Model& model, bool optimize = true) {
  const Predictor predictor = model.Make({}, optimize);
  std::vector<Tensor> outputs;
  predictor.Run(model.inputs, outputs);
  const cuda_sim::Counts before = cuda_sim::CountsSoFar();
  predictor.Run(model.inputs, outputs);
  const cuda_sim::Counts after = cuda_sim::CountsSoFar();
  EXPECT_TRUE(Close(outputs[0], model.Expected(), 1e-5));
  return {after.kernels - before.kernels, after.copies - before.copies, after.waits - before.waits};
}

TEST(Counts, OneLaunchFindsOffsetsLooksUpMergesAndPermutes) {
  for (const int tables : {1, 26, 70}) {
    Model model(tables);
    std::vector<std::string> parts = {model.AddInput(model.random.Uniform(kFloat, {3, 5}))};
    std::vector<int64_t> dims = {5};
    for (int i = 0; i < tables; ++i) parts.push_back(model.AddLookup(3, dims.emplace_back(1 + i)));
    model.lines.push_back(Format("MergePooledEmbeddings {} m", Join(parts, ",")));
    model.AddPermute("m", dims);
    EXPECT_EQ(CostOf(model), (Cost{tables < 63 ? 1 : 2, 3, 2}));
    if (tables == 26) {
      EXPECT_EQ(CostOf(model, false), (Cost{2 * tables + 2, 3, 2}));
    }
  }
}

TEST(Counts, EachFormatOfTableTakesALaunch) {
  Model model(1);
  for (const char* type : {"SparseLengthsSum", "SparseLengthsMeanFused8BitRowwise",
                           "SparseLengthsWeightedSum", "SparseLengthsSumFused8BitRowwise"}) {
    model.AddLookup(3, 8, 3, type);
  }
  model.lines.emplace_back("Concat p0,p1,p2,p3 y");
  EXPECT_EQ(CostOf(model), (Cost{2, 3, 2}));
}

TEST(Counts, AMergeWithItsPermutationAndAChainAreALaunchEach) {
  Model model(2);
  for (const int width : {4, 3}) model.AddInput(model.random.Uniform(kFloat, {5, width}));
  model.lines = {"MergePooledEmbeddings x0,x1 m"};
  model.AddPermute("m", {2, 3, 2});
  model.lines.back().replace(model.lines.back().find(" y "), 3, " permuted ");
  model.lines.emplace_back("Tanh permuted y");
  model.lines.resize(22, "Add y,permuted y");
  EXPECT_EQ(CostOf(model), (Cost{2, 2, 1}));
  EXPECT_EQ(CostOf(model, false), (Cost{22, 2, 1}));
}

TEST(Counts, AChainTooLongForOneKernelIsCut) {
  Model model(3);
  model.AddInput(model.random.Uniform(kFloat, {2}));
  model.lines = {"Abs x0 h0"};
  for (int i = 0; i < 1100; ++i) model.lines.push_back(Format("Sub x0,h{} h{}", i, i + 1));
  model.lines.emplace_back("Abs h1100 y");
  EXPECT_EQ(CostOf(model).kernels, 2);
}

TEST(Counts, IdsThatDecideNoSizeAreNotWaitedFor) {
  Model model(4);
  model.AddInput(model.random.Uniform(kInt32, {9}, -3, 0));
  model.AddInput(model.random.Uniform(kFloat, {9, 2}));
  model.lines = {"Negative x0 ids", "UnsortedSegmentSum x1,ids a num_segments=4",
                 "SparseToDense ids,x1,a b", "Add a,b y"};
  EXPECT_EQ(CostOf(model).waits, 2);
  EXPECT_EQ(CostOf(model, false).waits, 3);
}

// Devices 0 and 1 are peers, and 0 and 2 are not. The inputs take a copy to each GPU.
TEST(Counts, APeersMemoryIsReadInPlace) {
  for (const char* last : {"MergePooledEmbeddings a,b,a y", "SumReduceToOne a,b,a y", ""}) {
    for (const int other : {1, 2}) {
      Model model(other);
      for (int i = 0; i < 2; ++i) model.AddInput(model.random.Uniform(kFloat, {5, 4}));
      model.lines = {"Exp x0 a", Format("{}:Exp x1 b", other),
                     *last ? last : "MergePooledEmbeddings b,a m"};
      if (!*last) model.AddPermute("m", {3, 2, 3});
      const Cost cost = CostOf(model);
      EXPECT_EQ(cost.kernels, 3);
      EXPECT_EQ(cost.copies, other == 1 ? 3 : 4);
    }
  }
}

// The simulator reports a race if either wait is missing.
TEST(Counts, AGpuWaitsBeforeItOverwritesWhatAnotherReads) {
  for (const char* type : {"MergePooledEmbeddings", "SumReduceToOne", "AllToOneDevice"}) {
    for (const int other : {1, 2}) {
      Model model(other);
      model.AddInput(model.random.Uniform(kFloat, {5, 4}));
      model.lines = {Format("{}:Exp x0 a", other), Format("{} a b", type),
                     Format("{}:Scale a a scale=3.0", other), "SumReduceToOne a,b y"};
      CostOf(model, false);
    }
  }
}

TEST(Counts, EachGpuLooksUpItsTablesInOneLaunch) {
  Model model(5);
  std::vector<std::string> parts;
  for (int i = 0; i < 8; ++i) {
    parts.push_back(model.AddLookup(3, 4));
    model.lines.back().insert(0, Format("{}:", i % 4));
  }
  model.lines.push_back(Format("MergePooledEmbeddings {} m", Join(parts, ",")));
  model.AddPermute("m", std::vector<int64_t>(8, 4));
  EXPECT_EQ(CostOf(model).kernels, 4 + 1);
}

TEST(Counts, ARateOnAnotherGpuIsNotWaitedFor) {
  const auto waits = [](const char* rate) {
    Model model(6);
    for (const int size : {1, 5}) model.AddInput(model.random.Uniform(kFloat, {size}, 0, 1));
    model.lines = {"Abs x0 near", "2:Abs x0 far", "Add near,far both",
                   Format("Adagrad x1,x1,x1,{} p,m", rate), "Mul p,both y"};
    return CostOf(model).waits;
  };
  EXPECT_EQ(waits("far"), waits("near"));
}

}  // namespace
}  // namespace doppio::test
