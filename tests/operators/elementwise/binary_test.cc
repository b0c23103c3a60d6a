// The operators that broadcast, and those of many inputs.

#include <algorithm>
#include <cmath>
#include <limits>

#include "doppio/tests/support/support.h"

namespace doppio::test {
namespace {

using enum DataType;
using Binary = double (*)(double, double);

constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();
constexpr DataType kNumbers[] = {kFloat, kDouble, kFloat16, kBFloat16, kInt32, kInt64};

// f of the broadcast operands, in double.
Tensor Zipped(const Tensor& a, const Tensor& b, Binary f) {
  const Dims shape = BroadcastShapes(a.shape(), b.shape());
  std::vector<double> values = Values(a.Expand(shape));
  const std::vector<double> others = Values(b.Expand(shape));
  for (size_t i = 0; i < values.size(); ++i) values[i] = f(values[i], others[i]);
  return MakeTensor(kDouble, shape, values);
}

double Plus(double a, double b) { return a + b; }
double Times(double a, double b) { return a * b; }
double Over(double a, double b) { return a / b; }
double Largest(double a, double b) { return a > b || std::isnan(a) ? a : b; }
double Smallest(double a, double b) { return a < b || std::isnan(a) ? a : b; }

// Sums a double tensor over the dimensions along which `like` broadcasts to it.
Tensor SummedLike(const Tensor& values, const Tensor& like) {
  std::vector<double> sums(like.numel()), numbers(like.numel());
  for (size_t i = 0; i < numbers.size(); ++i) numbers[i] = i;
  const std::vector<double> target =
      Values(MakeTensor(kDouble, like.shape(), numbers).Expand(values.shape()));
  const std::vector<double> terms = Values(values);
  for (size_t i = 0; i < terms.size(); ++i) sums[static_cast<size_t>(target[i])] += terms[i];
  return MakeTensor(like.dtype(), like.shape(), sums);
}

// `shape` with some sizes made 1, and some leading dimensions dropped.
Dims Thinned(Random& random, Dims shape) {
  for (int64_t& size : shape) size = random.Int(0, 2) == 0 ? 1 : size;
  return shape.slice(random.Int(0, 2) == 0 ? random.Int(0, shape.size()) : 0);
}

DOPPIO_DEVICE_SUITE(Broadcasting);

TEST_P(Broadcasting, FollowsNumPy) {
  struct Case {
    const char* type;
    Binary reference;
    bool compares = false;
  };
  const Case cases[] = {
      {"Add", Plus},
      {"Sub", [](double a, double b) { return a - b; }},
      {"Mul", Times},
      {"Div", Over},
      {"EQ", [](double a, double b) -> double { return a == b; }, true},
      {"NE", [](double a, double b) -> double { return a != b; }, true},
      {"LT", [](double a, double b) -> double { return a < b; }, true},
      {"LE", [](double a, double b) -> double { return a <= b; }, true},
      {"GT", [](double a, double b) -> double { return a > b; }, true},
      {"GE", [](double a, double b) -> double { return a >= b; }, true},
  };
  Random random(1);
  ForEachInstructionSet(device(), [&] {
    for (const Case& c : cases) {
      OpRunner op(device(), c.type);
      if (!c.compares) op.InPlace(random.Int(0, 1), 0);
      for (int trial = 0; trial < 24; ++trial) {
        const DataType dtype = kNumbers[trial % 6];
        const Dims shape = random.Shape(trial / 6 + random.Int(0, 1), trial % 5 == 0 ? 0 : 1, 7);
        const Tensor a = random.Uniform(kInt32, Thinned(random, shape), -9, 9).To(dtype);
        const Tensor b = random.Uniform(kInt32, Thinned(random, shape), 1, 5).To(dtype);
        EXPECT_TRUE(Close(op.Run({a, b})[0],
                          Zipped(a, b, c.reference).To(c.compares ? kBool : dtype),
                          Tolerance(dtype)))
            << Format("{} of {} and {}", c.type, a.type(), b.type());
      }
      const Tensor a = MakeTensor(kFloat, {3, 1}, {kNaN, 1, 0}), b = a.View({3});
      EXPECT_TRUE(
          Close(op.Run({a, b})[0], Zipped(a, b, c.reference).To(c.compares ? kBool : kFloat)));
    }
  });
}

TEST_P(Broadcasting, FollowsTheLegacyRule) {
  Random random(2);
  const Tensor a = random.Uniform(kFloat, {2, 3, 4, 3});
  const auto expect = [&](const Dims& shape, const std::string& args, const Dims& aligned) {
    const Tensor b = random.Uniform(kFloat, shape);
    EXPECT_TRUE(Close(RunOp(device(), "Add", {a, b}, "broadcast=1 " + args),
                      Zipped(a, b.View(aligned), Plus).To(kFloat)))
        << args;
    const Tensor db = OpRunner(device(), "AddGradient", "broadcast=1 " + args, 2).Run({a, a, b})[1];
    EXPECT_TRUE(Close(db, SummedLike(a.To(kDouble), b.View(aligned)).View(shape), 1e-5)) << args;
  };
  expect({4, 3}, "", {4, 3});
  expect({3}, "axis=1", {3, 1, 1});
  expect({1, 4, 1}, "axis=1", {4, 1});
  expect({3}, "axis_str='C'", {3, 1, 1});
  expect({3}, "axis_str='C' order='NHWC'", {3});
  expect({1, 1, 1, 1, 1}, "", {});
}

TEST_P(Broadcasting, CombinesBools) {
  Random random(3);
  ForEachInstructionSet(device(), [&] {
    const Tensor a = random.Uniform(kBool, {3, 70}, 0, 1), b = random.Uniform(kBool, {70}, 0, 1);
    const auto expect = [&](const char* type, const std::vector<Tensor>& inputs, Binary f) {
      EXPECT_TRUE(Close(RunOp(device(), type, inputs), Zipped(a, b, f).To(kBool))) << type;
    };
    expect("And", {a, b}, Times);
    expect("Or", {a, b}, Plus);
    expect("NE", {a, b}, [](double x, double y) { return x - y; });
    expect("Not", {a}, [](double x, double) { return 1 - x; });
  });
}

TEST_P(Broadcasting, PowHasTheSpecialCasesOfC) {
  const std::vector<double> values = {0,   -0.0, 1,   -1, 2,    -2,       3,         -3,
                                      0.5, -0.5, 1.5, 40, 1e10, HUGE_VAL, -HUGE_VAL, kNaN};
  ForEachInstructionSet(device(), [&] {
    for (const DataType dtype : {kFloat, kDouble}) {
      const Tensor y = MakeTensor(dtype, {std::ssize(values)}, values), x = y.View({y.numel(), 1});
      const Tensor want = Zipped(x, y, [](double a, double b) { return std::pow(a, b); });
      EXPECT_TRUE(Close(RunOp(device(), "Pow", {x, y}), want.To(dtype), Tolerance(dtype)));
    }
  });
}

template <class T>
void ExpectExactDivision(Device device) {
  constexpr T kLeast = std::numeric_limits<T>::min(), kMost = std::numeric_limits<T>::max();
  const Tensor a = Tensor::From<T>({6}, {kLeast, kLeast, kMost, kMost - 1, -7, kLeast});
  const Tensor b = Tensor::From<T>({6}, {-1, kLeast, 3, kMost, 2, 7});
  const Tensor got = RunOp(device, "Div", {a, b});
  EXPECT_TRUE(
      std::ranges::equal(got.values<T>(), std::vector<T>{kLeast, 1, kMost / 3, 0, -3, kLeast / 7}));

  // Quotients at and just under a whole number, where a rounded division would go wrong.
  Random random(9);
  for (int bits = 2; bits < std::numeric_limits<T>::digits; ++bits) {
    const T top = T{1} << bits, divisor = random.Int(1, top / 2), whole = top / divisor * divisor;
    const std::vector<T> values = {whole, whole - 1, -whole, 1 - whole};
    const Tensor quotients =
        RunOp(device, "Div", {Tensor::From<T>({4}, values), Tensor::From<T>({}, {divisor})});
    for (int i = 0; i < 4; ++i) EXPECT_EQ(quotients.values<T>()[i], values[i] / divisor);
  }

  OpRunner in_place(device, "Div");
  in_place.InPlace(1, 0);
  EXPECT_TRUE(Refuses([&] { in_place.Run({a, Tensor::From<T>({6}, {1, 1, 0, 1, 0, 1})}); },
                      "has 0 at position 2"));
  EXPECT_TRUE(Close(in_place.Run({a, b})[0], got));
}

TEST_P(Broadcasting, IntegerDivisionNeverTraps) {
  ForEachInstructionSet(device(), [&] {
    ExpectExactDivision<int32_t>(device());
    ExpectExactDivision<int64_t>(device());
  });
}

TEST_P(Broadcasting, GradientsSumToTheOperandsShapes) {
  Random random(4);
  for (const std::string type : {"Add", "Sub", "Mul", "Div"}) {
    for (int overwritten = -1; overwritten < 2; ++overwritten) {
      OpRunner op(device(), type + "Gradient", "", 2);
      if (overwritten >= 0) op.InPlace(0, overwritten);
      for (int trial = 0; trial < 15; ++trial) {
        const DataType dtype = trial % 2 ? kFloat : kDouble;
        // The CPU takes large operands of one shape in parts.
        const bool large = trial == 14 && device().is_cpu();
        const Dims shape = large ? Dims{3, 1369} : random.Shape(trial % 4, trial % 5 != 0, 6);
        const Tensor a = random.Uniform(dtype, large ? shape : Thinned(random, shape));
        const Tensor b = random.Uniform(dtype, large ? shape : Thinned(random, shape), 1, 2);
        const Tensor c = Zipped(a, b, Over), dc = random.Uniform(dtype, c.shape());
        const Tensor minus = Zipped(dc, dc, [](double x, double) { return -x; });
        std::vector<Tensor> inputs = {dc, a, b};
        Tensor da = dc.To(kDouble), db = type == "Sub" ? minus : da;
        if (type == "Mul") {
          da = Zipped(dc, b, Times);
          db = Zipped(dc, a, Times);
        } else if (type == "Div") {
          da = Zipped(dc, b, Over);
          db = Zipped(minus, Zipped(c, b, Over), Times);
          inputs.push_back(c.To(dtype));
        }
        SCOPED_TRACE(Format("{} of {} and {}", type, a.type(), b.type()));
        const std::vector<Tensor> got = op.Run(inputs);
        EXPECT_TRUE(Close(got[0], SummedLike(da, a), 4 * Tolerance(dtype)));
        EXPECT_TRUE(Close(got[1], SummedLike(db, b), 4 * Tolerance(dtype)));
      }
    }
  }
}

TEST_P(Broadcasting, DivGradientTakesItsOlderInputs) {
  Random random(5);
  const Tensor a = random.Uniform(kFloat, {4, 3}), b = random.Uniform(kFloat, {3}, 1, 2);
  const Tensor c = RunOp(device(), "Div", {a, b}), dc = random.Uniform(kFloat, c.shape());
  const std::vector<Tensor> want = OpRunner(device(), "DivGradient", "", 2).Run({dc, a, b, c});
  const std::vector<Tensor> got = OpRunner(device(), "DivGradient", "", 2).Run({b, c, dc});
  EXPECT_TRUE(Close(got[0], want[0]) && Close(got[1], want[1]));
}

TEST_P(Broadcasting, WhereChoosesByElementOrByRow) {
  Random random(6);
  ForEachInstructionSet(device(), [&] {
    for (const DataType dtype : {kUInt8, kFloat16, kFloat, kInt64}) {
      for (const bool by_rows : {false, true}) {
        const Tensor x = random.Uniform(dtype, {7, 13}, 1, 9),
                     y = random.Uniform(dtype, {7, 13}, 10, 19);
        const Tensor mask = random.Uniform(kBool, {7, by_rows ? 1 : 13}, 0, 1);
        const Tensor want =
            Zipped(Zipped(x, mask, Times), y, [](double u, double v) { return u > 0 ? u : v; });
        EXPECT_TRUE(Close(RunOp(device(), "Where", {by_rows ? mask.View({7}) : mask, x, y},
                                by_rows ? "broadcast_on_rows=1" : ""),
                          want.To(dtype)));
      }
    }
  });
}

TEST_P(Broadcasting, RefusesMistakes) {
  Random random(7);
  const Tensor a = random.Uniform(kFloat, {4, 3}), b = random.Uniform(kFloat, {4});
  const auto refuses = [&](const char* type, const std::vector<Tensor>& inputs, const char* args,
                           const char* text, int outputs = 1) {
    EXPECT_TRUE(Refuses([&] { OpRunner(device(), type, args, outputs).Run(inputs); }, text))
        << type;
  };
  refuses("Add", {a, b}, "", "do not broadcast");
  refuses("Add", {a, a.To(kDouble)}, "", "is float64");
  refuses("Add", {a, b}, "axis=0", "\"broadcast\"");
  refuses("Add", {a, b}, "broadcast=1 axis=1", "from axis 1 on");
  refuses("Add", {a, b}, "broadcast=1 axis=9000000000", "from axis");
  refuses("Add", {b, a}, "broadcast=1", "last axis");
  refuses("Add", {a, b}, "broadcast=1 axis_str='Q'", "one letter");
  refuses("MulGradient", {b, a, a}, "", "needs [4, 3]", 2);
  refuses("Where", {b.To(kBool), a, a}, "", "needs [4, 3]");
  refuses("Sum", {a, b}, "", "needs [4, 3]");
  refuses("WeightedSum", {a, b}, "", "one value");
  refuses("WeightedSum", {a, b.Slice(0, 0, 1), a}, "", "no weight");
  refuses("MaxGradient", {a, a, a, a}, "", "need 2");
}

TEST_P(Broadcasting, WarmRunsAllocateNothing) {
  if (!device().is_cpu()) GTEST_SKIP() << "the simulator allocates as it runs";
  Random random(8);
  const Tensor x = random.Uniform(kFloat, {300, 50}), row = random.Uniform(kFloat, {50});
  const Tensor weight = random.Uniform(kFloat, {1});
  const auto expect = [&](OpRunner&& op, const std::vector<Tensor>& inputs) {
    op.Run(inputs);
    EXPECT_EQ(op.AllocationsOfWarmRun(), 0);
  };
  const ScopedThreads threads(1);
  expect({device(), "Add"}, {x, row});
  expect({device(), "MulGradient", "", 2}, {x, x, row});
  expect({device(), "WeightedSumGradient", "grad_on_w=1", 2}, {x, x, weight});
  expect({device(), "Sum"}, {x, x, x});
}

DOPPIO_DEVICE_SUITE(Folding);

TEST_P(Folding, CombinesAnyNumberOfInputs) {
  const std::pair<std::string, Binary> folds[] = {
      {"Sum", Plus}, {"Mean", Plus}, {"WeightedSum", Plus}, {"Max", Largest}, {"Min", Smallest}};
  Random random(1);
  ForEachInstructionSet(device(), [&] {
    for (const auto& [type, combine] : folds) {
      for (const DataType dtype : kNumbers) {
        if (!IsFloating(dtype) && (type == "Mean" || type == "WeightedSum")) continue;
        for (const int count : {1, 2, 5, 40}) {
          const Dims shape = {count == 2 ? random.Int(0, 2) : random.Int(60, 100)};
          std::vector<Tensor> inputs;
          Tensor want;
          for (int i = 0; i < count; ++i) {
            std::vector<double> values = Values(random.Uniform(dtype, shape, -9, 9));
            if (IsFloating(dtype) && count == 5) values[i] = kNaN;
            inputs.push_back(MakeTensor(dtype, shape, values));
            Tensor term = inputs.back(),
                   factor = MakeTensor(kDouble, {}, {type == "Mean" ? 1.0 / count : 1});
            if (type == "WeightedSum") {
              inputs.push_back(factor = random.Uniform(i % 2 ? kFloat : dtype, {1}));
            }
            term = Zipped(term, factor, Times);
            want = i == 0 ? term : Zipped(want, term, combine);
          }
          OpRunner op(device(), type);
          op.InPlace(type == "WeightedSum" ? 0 : count - 1, 0);
          EXPECT_TRUE(Close(op.Run(inputs)[0], want.To(dtype),
                            Tolerance(dtype) * (SizeOf(dtype) > 2 ? count : 1)))
              << Format("{} of {} {}", type, count, inputs[0].type());
        }
      }
    }
  });
}

TEST_P(Folding, AddsHalvesInFloat) {
  std::vector<Tensor> inputs(9, MakeTensor(kFloat16, {1}, {1}));
  inputs[0] = MakeTensor(kFloat16, {1}, {2048});
  EXPECT_EQ(Values(RunOp(device(), "Sum", inputs))[0], 2056);
}

TEST_P(Folding, HasGradients) {
  using Rows = std::vector<std::vector<double>>;
  const auto run = [&](const char* type, const char* args, int outputs, const Rows& rows) {
    std::vector<Tensor> inputs;
    for (const auto& row : rows) inputs.push_back(MakeTensor(kFloat, {std::ssize(row)}, row));
    OpRunner op(device(), type, args, outputs);
    if (rows.size() == 1) op.InPlace(0, 0);
    Rows results;
    for (const Tensor& output : op.Run(inputs)) results.push_back(Values(output));
    return results;
  };
  EXPECT_EQ(run("MeanGradient", "", 2, {{2, 6}}), (Rows{{1, 3}, {1, 3}}));
  EXPECT_EQ(run("MaxGradient", "", 2, {{3, 5}, {7, 8}, {3, 4}, {3, 5}}), (Rows{{7, 0}, {7, 8}}));
  EXPECT_EQ(run("MinGradient", "", 2, {{3, 4}, {7, 8}, {3, 4}, {3, 5}}), (Rows{{7, 8}, {7, 0}}));
  EXPECT_EQ(run("WeightedSumGradient", "grad_on_w=1", 2, {{2}, {3}, {5}}), (Rows{{10}, {6}}));
  EXPECT_EQ(run("WeightedSumGradient", "grad_on_w=1", 2, {{}, {}, {5}}), (Rows{{}, {0}}));
  const Rows terms = {{1, 2}, {3, 4}, {5}, {6, 7}, {-1}};
  EXPECT_EQ(run("WeightedSumGradient", "", 2, terms), (Rows{{5, 10}, {-1, -2}}));
  EXPECT_EQ(run("WeightedSumGradient", "grad_on_w=1", 4, terms),
            (Rows{{5, 10}, {-1, -2}, {11}, {20}}));
}

TEST_P(Folding, WeightedSumHasGradientsOfAnyLength) {
  Random random(8);
  ForEachInstructionSet(device(), [&] {
    for (const DataType dtype : {kFloat, kDouble, kFloat16, kBFloat16}) {
      // Whole numbers, whose products and sums are exact.
      const Dims shape = {random.Int(1, 5000)};
      const Tensor dy = random.Uniform(kInt32, shape, -1, 1).To(dtype);
      const Tensor x = random.Uniform(kInt32, shape, -2, 2).To(dtype);
      const Tensor w = MakeTensor(dtype, {1}, {3});
      const std::vector<Tensor> got =
          OpRunner(device(), "WeightedSumGradient", "grad_on_w=1", 4).Run({dy, x, w, dy, w});
      EXPECT_TRUE(Close(got[1], Zipped(dy, w, Times).To(dtype)));
      EXPECT_TRUE(Close(got[2], SummedLike(Zipped(dy, x, Times), w)));
      EXPECT_TRUE(Close(got[3], SummedLike(Zipped(dy, dy, Times), w), Tolerance(dtype)));
    }
  });
}

}  // namespace
}  // namespace doppio::test
