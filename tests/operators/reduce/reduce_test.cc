#include <algorithm>
#include <cmath>
#include <limits>

#include "doppio/tests/support/support.h"

namespace doppio::test {
namespace {

using enum DataType;

constexpr DataType kTypes[] = {kFloat, kDouble, kFloat16, kBFloat16, kInt32, kInt64};
constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();
constexpr double kInf = std::numeric_limits<double>::infinity();

// Small whole numbers: sums are exact in any order, and extremes tie.
Tensor Whole(Random& random, DataType dtype, const Dims& shape, int most = 9) {
  return random.Uniform(kInt32, shape, -most, most).To(dtype);
}

// A reduction of `x`, and its gradient, by their definitions.
class Reference {
 public:
  Reference(std::string how, const Tensor& x, const Dims& axes, const Tensor& lengths = {})
      : how_(std::move(how)), x_(x), values_(Values(x)) {
    const auto reduced = [&](int d) { return std::ranges::contains(axes, d); };
    for (int d = 0; d < x.rank(); ++d) {
      if (!reduced(d)) shape_.push_back(x.size(d));
    }
    members_.resize(Product(shape_));
    // The tests are not optimised, so this steps through the results rather than divide.
    std::vector<int64_t> results = {0};
    for (int d = 0; d < x.rank(); ++d) {
      std::vector<int64_t> next(results.size() * x.size(d));
      int64_t* to = next.data();
      const int64_t size = x.size(d);
      const bool stays = reduced(d);
      for (const int64_t result : results) {
        for (int64_t i = 0; i < size; ++i) *to++ = stays ? result : result * size + i;
      }
      results = std::move(next);
    }
    for (int64_t i = 0; i < x.numel(); ++i) members_[results[i]].push_back(i);
    for (int64_t i = 0; i < lengths.numel(); ++i) members_[i].resize(lengths.data<int32_t>()[i]);
  }

  Tensor Forward() const {
    std::vector<double> results;
    results.reserve(members_.size());
    for (const std::vector<int64_t>& members : members_) results.push_back(Reduce(members));
    return MakeTensor(x_.dtype(), shape_, results);
  }

  Tensor Backward(const Tensor& dy) const {
    std::vector<double> dx(x_.numel());
    const std::vector<double> dys = Values(dy), ys = Values(Forward());
    for (size_t j = 0; j < members_.size(); ++j) {
      for (const int64_t i : members_[j]) {
        const double x = values_[i];
        dx[i] = dys[j] * (how_ == "Sum"    ? 1
                          : how_ == "Mean" ? 1.0 / members_[j].size()
                          : how_ == "L1"   ? (x > 0) - (x < 0)
                          : how_ == "L2"   ? (ys[j] == 0 ? 0 : x / ys[j])
                                           : x == ys[j]);
      }
    }
    return MakeTensor(x_.dtype(), x_.shape(), dx);
  }

  Tensor Positions() const {
    std::vector<double> positions;
    for (const std::vector<int64_t>& members : members_) {
      const double extreme = Reduce(members);
      const auto is_it = [&](int64_t i) { return values_[i] == extreme || std::isnan(values_[i]); };
      positions.push_back(std::ranges::find_if(members, is_it) - members.begin());
    }
    return MakeTensor(kInt64, shape_, positions);
  }

 private:
  double Reduce(const std::vector<int64_t>& members) const {
    double sum = 0, absolute = 0, squares = 0, most = -kInf, least = kInf;
    for (const int64_t i : members) {
      const double x = values_[i];
      if (std::isnan(x)) return x;
      sum += x, absolute += x < 0 ? -x : x, squares += x * x;
      most = x > most ? x : most, least = x < least ? x : least;
    }
    if (how_ == "Mean") return members.empty() ? 0 : sum / members.size();
    if (how_ == "L2") return std::sqrt(squares);
    return how_ == "Sum" ? sum : how_ == "L1" ? absolute : how_ == "Max" ? most : least;
  }

  std::string how_;
  Tensor x_;
  std::vector<double> values_;
  Dims shape_;
  // The elements of each result, in order.
  std::vector<std::vector<int64_t>> members_;
};

class Reduce : public DeviceTest {
 protected:
  void Expect(const std::string& type, const std::vector<Tensor>& inputs, const std::string& args,
              const Tensor& want) {
    SCOPED_TRACE(type + " " + args + " on " + ToString(inputs[0].type()));
    OpRunner runner(device(), type, args);
    ForEachInstructionSet(device(), [&] {
      EXPECT_TRUE(Close(runner.Run(inputs)[0], want, Tolerance(want.dtype())));
    });
  }

  void CheckEnd(bool front, const std::string& how, const Tensor& x, bool with_lengths,
                bool with_gradient = true) {
    const std::string type = (front ? "ReduceFront" : "ReduceBack") + how;
    Tensor lengths;
    if (with_lengths) lengths = random_.Uniform(kInt32, {x.size(front)}, 0, x.size(!front));
    const Reference reference(how, x, {!front}, lengths);
    const Tensor y = reference.Forward();
    const auto inputs = [&](std::vector<Tensor> list) {
      if (with_lengths) list.push_back(lengths);
      return list;
    };
    Expect(type, inputs({x}), "", y);
    if (!with_gradient || !IsFloating(x.dtype())) return;
    const Tensor dy = Whole(random_, x.dtype(), y.shape());
    Expect(type + "Gradient", how == "Max" ? inputs({dy, x, y}) : inputs({dy, x}), "",
           reference.Backward(dy));
  }

  void CheckAxes(const std::string& how, const Tensor& x, const Dims& axes, bool with_gradient) {
    std::string args = "keepdims=0 axes=[";
    for (const int64_t axis : axes)
      args += std::to_string(axis - random_.Int(0, 1) * x.rank()) + ",";
    args.back() = ']';
    const Reference reference(how, x, axes);
    const Tensor y = reference.Forward();
    Expect("Reduce" + how, {x}, args, y);
    if (!with_gradient || !IsFloating(x.dtype())) return;
    const Tensor dy = Whole(random_, x.dtype(), y.shape());
    Expect("Reduce" + how + "Gradient", {dy, x, y}, args, reference.Backward(dy));
  }

  Random random_{1};
};

INSTANTIATE_TEST_SUITE_P(, Reduce, testing::Values(Device::Cpu(), Device::Cuda()), DeviceTestName);

const std::string kHows[] = {"Sum", "Mean", "Max", "Min", "L1", "L2"};

TEST_P(Reduce, FrontAndBackAtEveryNarrowWidth) {
  for (const int64_t width : {0, 1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 24, 33, 64, 65, 129}) {
    for (int variant = 0; variant < 12; ++variant) {
      for (const DataType dtype : {kFloat, kTypes[random_.Int(1, 5)]}) {
        const int64_t rows =
            random_.Int(0, 7) == 0 ? random_.Int(0, 1) : random_.Int(2, width > 20 ? 20 : 50);
        CheckEnd(variant % 2, kHows[variant / 4], Whole(random_, dtype, {rows, width}),
                 variant & 2);
      }
    }
  }
}

// Shapes that are cut into pieces, strips and joined rows.
TEST_P(Reduce, FrontAndBackOfLargeMatrices) {
  const ScopedThreads threads(3);
  int turn = 0;
  for (const Dims& shape : {Dims{9001, 3}, Dims{2300, 13}, Dims{601, 131}, Dims{35, 929},
                            Dims{9, 2100}, Dims{3, 4097}, Dims{2, 41003}}) {
    for (int variant = 0; variant < 4; ++variant, ++turn) {
      CheckEnd(variant % 2, kHows[turn % 3], Whole(random_, kTypes[turn % 5], shape), variant & 2,
               turn % 7 == 0);
    }
  }
}

TEST_P(Reduce, SeveralFrontOrBackDimensions) {
  const Tensor x = Whole(random_, kFloat, {3, 4, 5});
  Expect("ReduceFrontSum", {x}, "num_reduce_dim=0", x);
  Expect("ReduceFrontMean", {x}, "num_reduce_dim=2", Reference("Mean", x, {0, 1}).Forward());
  Expect("ReduceBackMax", {x}, "num_reduce_dim=2", Reference("Max", x, {1, 2}).Forward());
  Expect("ReduceBackSum", {x}, "num_reduce_dim=3", Reference("Sum", x, {0, 1, 2}).Forward());
}

TEST_P(Reduce, AnyAxes) {
  for (int trial = 0; trial < 180; ++trial) {
    Dims shape = random_.Shape(1 + trial % 7, trial % 11 == 0 ? 0 : 1, 3), axes;
    shape[random_.Int(0, shape.size() - 1)] = random_.Int(1, 20);
    for (int d = 0; d < shape.size(); ++d) {
      if (random_.Int(0, 1)) axes.push_back(d);
    }
    if (axes.empty()) axes.push_back(0);
    const std::string& how = kHows[trial % 6];
    CheckAxes(how, Whole(random_, kTypes[trial / 6 % (how == "L2" ? 4 : 6)], shape), axes, true);
  }
}

TEST_P(Reduce, LargeAxes) {
  const ScopedThreads threads(3);
  for (int i = 0; i < 6; ++i) {
    CheckAxes(kHows[i], Whole(random_, kTypes[5 - i], {13, 5, 300}), {0, 2}, false);
  }
  for (const int64_t width : {3, 8, 17, 40}) {
    CheckAxes("Sum", Whole(random_, kFloat, {150, 11, width}), {1}, width == 17);
  }
  CheckAxes("Mean", Whole(random_, kFloat16, {3, 2, 1100, 5}), {0, 2}, false);
  CheckAxes("L2", Whole(random_, kFloat, {2, 3, 5000}), {0, 2}, false);
}

TEST_P(Reduce, SplitsFor32BitIndexing) {
  const ScopedIndexLimit limit(100);
  for (int variant = 0; variant < 6; ++variant) {
    CheckEnd(variant % 2, kHows[variant / 2], Whole(random_, kFloat, {9, 61}), true);
  }
  const Tensor x = Whole(random_, kFloat16, {3, 70, 2}, 50);
  Expect("ArgMax", {x}, "axis=1 keepdims=0", Reference("Max", x, {1}).Positions());
}

TEST_P(Reduce, NaNSurvivesWhereItCounts) {
  for (const int64_t width : {3, 6, 13, 70, 200}) {
    std::vector<double> values = Values(Whole(random_, kFloat, {19, width}));
    for (int i = 0; i < 12; ++i) values[random_.Int(0, values.size() - 1)] = i % 4 ? kNaN : -kInf;
    const Tensor x = MakeTensor(kFloat, {19, width}, values);
    for (int variant = 0; variant < 8; ++variant) {
      CheckEnd(variant % 2, variant & 4 ? "Max" : "Sum", x, variant & 2, false);
    }
    for (const int64_t axis : {0, 1}) {
      CheckAxes("Min", x, {axis}, false);
      Expect("ArgMin", {x}, "keepdims=0 axis=" + std::to_string(axis),
             Reference("Min", x, {axis}).Positions());
    }
  }
}

TEST_P(Reduce, ArgMaxAndArgMinFindTheFirst) {
  for (int trial = 0; trial < 72; ++trial) {
    const Tensor x = Whole(random_, kTypes[trial % 6], random_.Shape(1 + trial / 24, 1, 19));
    const int64_t axis = random_.Int(0, x.rank() - 1);
    const std::string& how = kHows[2 + trial / 6 % 2];
    Expect("Arg" + how, {x}, "keepdims=0 axis=" + std::to_string(axis),
           Reference(how, x, {axis}).Positions());
  }
  const Tensor x = Whole(random_, kFloat, {5, 4200}, 3000);
  Expect("ArgMax", {x}, "axis=0", Reference("Max", x, {0}).Positions().View({1, 4200}));
  Expect("ArgMax", {x}, "", Reference("Max", x, {1}).Positions().View({5, 1}));
  // With this many long rows, the CPU visits each once.
  const ScopedThreads threads(1);
  for (const DataType dtype : {kFloat, kFloat16, kInt64}) {
    std::vector<double> values = Values(Whole(random_, dtype, {4, 4099}, 1000));
    values.back() = -2000;
    if (IsFloating(dtype)) values[5000] = values[6000] = kNaN;
    const Tensor rows = MakeTensor(dtype, {4, 4099}, values);
    Expect("ArgMin", {rows}, "keepdims=0", Reference("Min", rows, {1}).Positions());
  }
}

TEST_P(Reduce, WeightedSum) {
  int turn = 0;
  for (const Dims& shape : {Dims{1, 5}, Dims{7, 1}, Dims{0, 3}, Dims{13, 19}, Dims{1100, 9}}) {
    const DataType dtype = kTypes[turn++ % 4];
    const Tensor x = Whole(random_, dtype, shape), w = Whole(random_, dtype, {shape[0]});
    const Tensor dy = Whole(random_, dtype, {shape[1]});
    const std::vector<double> xs = Values(x), ws = Values(w), dys = Values(dy);
    std::vector<double> y(shape[1]), dx;
    for (int64_t i = 0; i < x.numel(); ++i) {
      y[i % shape[1]] += xs[i] * ws[i / shape[1]];
      dx.push_back(dys[i % shape[1]] * ws[i / shape[1]]);
    }
    Expect("ReduceFrontWeightedSum", {x, w}, "", MakeTensor(dtype, {shape[1]}, y));
    Expect("ReduceFrontWeightedSumGradient",
           {w, dy, Tensor::From<int64_t>({2}, {shape[0], shape[1]})}, "",
           MakeTensor(dtype, shape, dx));
  }
}

TEST_P(Reduce, WeightedSumGradientFollowsItsShapeInput) {
  OpRunner runner(device(), "ReduceFrontWeightedSumGradient");
  const Tensor w = Tensor::From<float>({2}, {1, 2}), dy = Tensor::From<float>({2}, {3, 4});
  for (const Dims& shape : {Dims{2, 1, 2}, Dims{2, 2, 1}}) {
    EXPECT_TRUE(Close(runner.Run({w, dy, Tensor::From<int64_t>({3}, shape)})[0],
                      Tensor::From<float>(shape, {3, 4, 6, 8})));
  }
}

TEST_P(Reduce, MatricesWholeTensorsAndModels) {
  const Tensor x = Whole(random_, kFloat, {3, 5, 11});
  for (const int64_t axis : {1, 2}) {
    const std::string type = axis == 1 ? "ColwiseMax" : "RowwiseMax";
    const Reference reference("Max", x, {axis});
    const Tensor y = reference.Forward(), dy = Whole(random_, kFloat, y.shape());
    Expect(type, {x}, "", y);
    Expect(type + "Gradient", {x, y, dy}, "", reference.Backward(dy));
  }
  const Tensor two = Tensor::From<float>({}, {2});
  for (const bool average : {false, true}) {
    const std::string args = average ? "average=1" : "";
    const Reference reference(kHows[average], x, {0, 1, 2});
    Expect("SumElements", {x}, args, reference.Forward());
    Expect("SumElementsGradient", {x, two}, args, reference.Backward(two));
    Expect("SumSqrElements", {Tensor::From<float>({2}, {3, -4})}, args,
           Tensor::From<float>({}, {average ? 12.5F : 25}));
  }
  Expect("ReduceSum", {x}, "", Reference("Sum", x, {0, 1, 2}).Forward().View({1, 1, 1}));
  Expect("SumReduceLike", {x, Tensor(kFloat, {11})}, "", Reference("Sum", x, {0, 1}).Forward());
  for (const char* args : {"axis=1", "axis_str='C'"}) {
    Expect("SumReduceLike", {x, Tensor(kFloat, {5, 1})}, args,
           Reference("Sum", x, {0, 2}).Forward().View({5, 1}));
  }
}

TEST_P(Reduce, Int32MeansDoNotOverflow) {
  const Tensor x = MakeTensor(kInt32, {2, 2}, {2e9, 2e9, 2e9, 2e9});
  for (const char* type : {"ReduceFrontMean", "ReduceBackMean"}) {
    Expect(type, {x}, "", MakeTensor(kInt32, {2}, {2e9, 2e9}));
  }
}

// Adding 0.3 to one float that many times would be off by over a thousandth.
TEST_P(Reduce, LongSumsStayAccurate) {
  const int64_t size = device().is_cpu() ? 6 << 20 : 600000;
  const Tensor x = Tensor::From<float>({}, {0.3F}).Expand({size}).Clone();
  for (const int64_t width : {1, 3, 300}) {
    const int64_t count = size / width;
    const Tensor part = x.Slice(0, 0, count * width);
    const Tensor want =
        MakeTensor(kFloat, {width}, std::vector<double>(width, double{0.3F} * count));
    EXPECT_TRUE(Close(RunOp(device(), "ReduceFrontSum", {part.View({count, width})}), want, 3e-6));
    EXPECT_TRUE(Close(RunOp(device(), "ReduceBackSum", {part.View({width, count})}), want, 3e-6));
  }
}

TEST_P(Reduce, SameBitsOnAnyThreadsAndNoAllocationWhenWarm) {
  const Tensor x = random_.Uniform(kFloat, {51, 7, 301});
  for (const char* axes : {"axes=[0]", "axes=[2]", "axes=[0,2]", "axes=[0,1]", ""}) {
    OpRunner runner(device(), "ReduceSum", axes);
    Tensor first;
    for (const int count : {5, 2, 1}) {
      const ScopedThreads threads(count);
      const Tensor y = runner.Run({x})[0];
      if (!first.defined()) first = y;
      EXPECT_TRUE(Close(y, first)) << axes;
      if (count == 1 && device().is_cpu()) {
        EXPECT_EQ(runner.AllocationsOfWarmRun(), 0) << axes;
      }
    }
  }
}

TEST_P(Reduce, RefusesLengthsOutOfRange) {
  for (const int64_t size : {1, 3, 20, 5000}) {
    for (const double bad : {-1.0, size + 1.0, double{INT32_MIN}, double{INT32_MAX}}) {
      std::vector<double> values(9, 1);
      values[4] = values[7] = bad;
      const Tensor lengths = MakeTensor(kInt32, {9}, values);
      const Tensor tall = Tensor::From<float>({}, {1}).Expand({size, 9}).Clone();
      const Tensor wide = tall.View({9, size}), dy = Whole(random_, kFloat, {9});
      const std::string text = Format("has {} at position 4, but must be from 0 to {}", bad, size);
      EXPECT_TRUE(Refuses([&] { RunOp(device(), "ReduceFrontMax", {tall, lengths}); }, text));
      EXPECT_TRUE(Refuses([&] { RunOp(device(), "ReduceBackMean", {wide, lengths}); }, text));
      EXPECT_TRUE(
          Refuses([&] { RunOp(device(), "ReduceBackSumGradient", {dy, wide, lengths}); }, text));
    }
  }
}

TEST_P(Reduce, RefusesWrongShapesAndArguments) {
  const Tensor x = Whole(random_, kFloat, {4, 3}), three = Whole(random_, kFloat, {3});
  const Tensor lengths = Tensor::From<int32_t>({3}, {1, 1, 1});
  const struct {
    std::string type;
    std::vector<Tensor> inputs;
    std::string args;
    std::string text;
  } cases[] = {
      {"ReduceFrontSum", {x}, "num_reduce_dim=3", "allows 0 to 2"},
      {"ReduceFrontSum", {x}, "num_reduce_dims=2", "did you mean"},
      {"ReduceFrontSum", {x, three}, "", "must be int32"},
      {"ReduceFrontSum", {x, lengths}, "num_reduce_dim=2", "must be 1 with"},
      {"ReduceBackSum", {x, lengths}, "", "needs 4 lengths"},
      {"ReduceBackSumGradient", {three, x}, "", "needs [4]"},
      {"ReduceFrontWeightedSum", {x, three}, "", "needs [4]"},
      {"ReduceSum", {x}, "axes=[2]", "axis"},
      {"ReduceL2", {lengths}, "", "is int32"},
      {"RowwiseMax", {x}, "", "3 dimensions"},
      {"ArgMax", {Tensor(kFloat, {2, 0})}, "", "must not be empty"},
      {"SumReduceLike", {x, three}, "axis=0", "does not broadcast"},
  };
  for (const auto& c : cases) {
    EXPECT_TRUE(Refuses([&] { RunOp(device(), c.type, c.inputs, c.args); }, c.text)) << c.type;
  }
}

}  // namespace
}  // namespace doppio::test
