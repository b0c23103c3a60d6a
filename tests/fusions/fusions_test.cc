// The fusions of lookups, merges, groupings and elementwise chains, against the nets as written.

#include <cmath>

#include "doppio/tests/fusions/model.h"
#include "doppio/utils/text.h"

namespace doppio::test {
namespace {

using enum DataType;
using Names = std::vector<std::string>;

DOPPIO_DEVICE_SUITE(Fusions);

// The optimized net must refuse in the words of the one as written.
void ExpectSameRefusal(const Model& model, Device device) {
  std::string message = "no refusal";
  try {
    model.Expected();
  } catch (const Error& error) {
    message = error.what();
  }
  EXPECT_TRUE(Refuses([&] { model.Make(device).Run(model.inputs); }, message)) << message;
}

TEST_P(Fusions, LookupsOfAnyKindWriteTheJoinedAndPermutedLayout) {
  const Names reducers = {"Sum", "Mean", "WeightedSum"};
  const Names formats = {"", "", "", "Fused8BitRowwise", "Fused4BitRowwise"};
  for (int trial = 0; trial < 40; ++trial) {
    Model model(trial);
    Random& random = model.random;
    const int64_t batch = random.Int(1, trial % 8 ? 9 : 300), step = trial % 2 ? 8 : 2;
    const bool stacks = trial % 5 == 0;
    Names parts;
    std::vector<int64_t> dims;
    for (int i = random.Int(1, 4); i >= 0; --i) {
      const int64_t width = step * (stacks ? 3 : random.Int(1, batch < 10 ? 20 : 3));
      const std::string& format = formats[random.Int(0, 4)];
      const bool is_half = format.empty() && random.Int(0, 2) == 0;
      parts.push_back(i % 3 == 2
                          ? model.AddInput(random.Uniform(kFloat, {batch, width}))
                          : model.AddLookup(batch, width, random.Int(0, batch < 10 ? 40 : 2),
                                            "SparseLengths" + reducers[random.Int(0, 2)] + format,
                                            is_half ? kFloat16 : kFloat));
      // A feature need not be a whole table.
      const int64_t cut = format.empty() ? random.Int(0, width) : 0;
      dims.insert(dims.end(), {cut, width - cut});
    }
    const std::string all = Join(parts, ",");
    if (stacks || trial % 5 == 1) {
      model.lines.push_back(Format("Concat {} y,sizes axis=1 add_axis={:d}", all, stacks));
    } else {
      model.lines.push_back(Format("MergePooledEmbeddings {} m", all));
      model.AddPermute("m", dims, trial % 5 == 2 ? &model.weights : nullptr);
    }
    EXPECT_EQ(model.Check(device()), "TableLookups") << trial;
  }
}

TEST_P(Fusions, LookupsThatNeedTheGeneralKernelsLandInTheSamePlace) {
  struct Case {
    int64_t batch, longest;
    DataType dtype;
  };
  for (const auto [batch, longest, dtype] :
       {Case{2, 9000, kFloat}, {16385, 1, kFloat}, {3, 4, kDouble}, {3, 4, kInt64}}) {
    Model model(1);
    const std::string first = model.AddInput(model.random.Uniform(dtype, {batch, 1}));
    const std::string second = model.AddLookup(batch, 4, longest, "SparseLengthsSum", dtype);
    model.lines.push_back(Format("Concat {},{},{} y axis=-1", first, second, first));
    EXPECT_EQ(model.Check(device(), 1e-4), "TableLookups");
  }
}

TEST_P(Fusions, AJoinedMatrixKeepsTheSignOfZero) {
  Model model(2);
  const std::string zero = model.AddInput(MakeTensor(kFloat, {1, 1}, {-0.0}));
  model.lines.push_back(Format("Concat {},{} y", zero, model.AddLookup(1, 4)));
  EXPECT_TRUE(std::signbit(Values(model.Make(device()).Run(model.inputs)[0])[0]));
}

TEST_P(Fusions, AJoinStaysWhereItsPartsOrItsSizesAreNeeded) {
  for (const std::string last : {"Mul p0,p0 y", "Split c,sizes a,y axis=1"}) {
    Model model(3);
    model.AddLookup(3, 4);
    model.AddLookup(3, 5);
    model.lines.insert(model.lines.end(), {"Concat p0,p1 c,sizes axis=1", last, "ReduceBackSum c s",
                                           "Mul y,s y broadcast=1 axis=0"});
    EXPECT_TRUE(model.Check(device()).starts_with("TableLookups Concat"));
  }
}

TEST_P(Fusions, LookupsRefuseInTheWordsOfThoseTheyReplace) {
  Model good(4);
  good.AddLookup(300, 4, 1);
  good.AddLookup(300, 4, 1);
  good.lines.emplace_back("Concat p0,p1 m");
  good.AddPermute("m", {4, 4}, &good.weights);
  using Changes = std::vector<std::pair<int, double>>;
  for (const auto& [name, changes] :
       std::vector<std::pair<std::string, Changes>>{{"p1_ids", {{299, 9}}},
                                                    {"p0_ids", {{0, -1}}},
                                                    {"p1_lengths", {{299, 0}}},
                                                    {"p0_lengths", {{5, 2}}},
                                                    {"p0_lengths", {{5, 0x1p62}, {6, 0x1p62}}},
                                                    {"p1_lengths", {{3, -1}, {290, 2}}}}) {
    Model model = good;
    std::vector<double> values = Values(model.input(name));
    for (const auto& [at, value] : changes) values[at] = value;
    model.input(name) = MakeTensor(kInt64, {300}, values);
    ExpectSameRefusal(model, device());
  }
  Model model = good;
  model.weights[0].second = Tensor(kFloat, {9, 5});
  ExpectSameRefusal(model, device());
  model = good;
  model.weights.back().second = Tensor::From<int64_t>({2}, {0, 0});
  ExpectSameRefusal(model, device());
}

TEST_P(Fusions, ABadIdStopsDenseGradientDescent) {
  for (const bool optimize : {true, false}) {
    Model model(5);
    model.AddLookup(1, 2, 1);
    model.weights.insert(model.weights.end(), {{"w", MakeTensor(kFloat, {1, 2}, {0, 0})},
                                               {"step", MakeTensor(kFloat, {1, 2}, {1, 2})},
                                               {"one", MakeTensor(kFloat, {1}, {1})}});
    model.lines.insert(model.lines.end(), {"WeightedSum w,one,step,one w", "Add p0,w y"});
    const Predictor predictor = model.Make(device(), optimize);
    // By the last of these the update is part of a graph.
    for (int call = 1; call <= 6; ++call) {
      model.input("p0_ids") = MakeTensor(kInt32, {1}, {call % 5 == 1 ? 9.0 : 0.0});
      EXPECT_EQ(!Refuses([&] { predictor.Run(model.inputs); }, "has 9"), call % 5 != 1);
    }
    EXPECT_EQ(Values(predictor.State().at(0).second), (std::vector<double>{4, 8}));
  }
}

TEST_P(Fusions, MergeAndPermuteAreOneGather) {
  for (int trial = 0; trial < 24; ++trial) {
    Model model(trial);
    const DataType dtype = std::array{kFloat, kFloat16, kUInt8, kInt64}[trial % 4];
    const int64_t batch = trial == 1 ? 0 : model.random.Int(1, 40), step = trial % 3 ? 1 : 4;
    Names parts;
    int64_t left = 0;
    for (int i = trial == 0 ? 250 : model.random.Int(1, 5); i > 0; --i) {
      const int64_t width = step * model.random.Int(i == 1, 4);
      parts.push_back(model.AddInput(model.random.Uniform(dtype, {batch, width}, 0, 99)));
      left += width;
    }
    std::vector<int64_t> dims;
    while (left > 0) left -= dims.emplace_back(std::min(left, step * model.random.Int(0, 5)));
    model.lines.push_back(Format("MergePooledEmbeddings {} m", Join(parts, ",")));
    model.AddPermute("m", dims, trial % 8 < 4 ? nullptr : &model.inputs);
    EXPECT_EQ(model.Check(device(), 0), trial % 8 < 4 ? "MergePermute" : "MergePermuteByLists");
    model.inputs[0].second = Tensor(dtype, {batch, 50});
    ExpectSameRefusal(model, device());
  }
}

TEST_P(Fusions, IdsAreGroupedWhereTheyAreIfTheRowsAreKnown) {
  for (const int64_t count : {0, 7, 600}) {
    for (const char* line : {"SparseToDense x0,x1,x3 y", "SparseToDense x0,x1 y output_first_dim=8",
                             "UnsortedSegmentMean x1,x0 y num_segments=8",
                             "SparseUnsortedSegmentWeightedSum x3,x2,x0,x0 y num_segments=8"}) {
      Model model(count);
      model.AddInput(model.random.Uniform(kInt32, {count}, 0, 6));
      for (const Dims& shape : {Dims{count, 3}, Dims{count}, Dims{8, 3}})
        model.AddInput(model.random.Uniform(kFloat, shape));
      model.lines = {line};
      EXPECT_EQ(model.Check(device()).ends_with("OnDevice"), !device().is_cpu());
      if (count != 7) continue;
      model.input("x0") = MakeTensor(kInt64, {7}, {0, 1, 8, 2, -1, 3, 4});
      ExpectSameRefusal(model, device());
    }
  }
}

TEST_P(Fusions, ChainsOfEveryStepAreOneOperator) {
  for (const int64_t size : {0, 1, 4, 1031}) {
    Model model(size);
    // The second starts off the 16-byte grid.
    model.AddInput(model.random.Uniform(kFloat, {size}));
    model.AddInput(model.random.Uniform(kFloat, {size + 4}, 1, 2)
                       .To(device())
                       .Slice(0, size % 2, size % 2 + size));
    model.lines = {"Sub x1,x0 y", "Div x1,y y",   "Tanh y y",     "Add y,x1 y", "Log y y",
                   "Mul y,y y",   "Sub y,x0 y",   "Swish y y",    "Abs y y",    "Sqr y y",
                   "Exp y y",     "Negative y y", "Softplus y y", "Sqrt y y",   "Sigmoid y y",
                   "Mul x0,y y",  "Relu y y"};
    EXPECT_EQ(model.Check(device()), "ElementwiseChain");
  }
}

}  // namespace
}  // namespace doppio::test
