// The operators whose tensors all have one shape.

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "doppio/tests/support/support.h"

namespace doppio::test {
namespace {

using enum DataType;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();
constexpr DataType kFloats[] = {kFloat, kDouble, kFloat16, kBFloat16};

double Logistic(double x) { return 1 / (1 + std::exp(-x)); }
double Gate(double x, double gate) { return gate == 0 ? 0 : x * gate; }
double FastGelu(double x) {
  return Gate(x, Logistic(2 * std::sqrt(2 / M_PI) * (x + 0.044715 * x * x * x)));
}

struct Function {
  const char* type;
  const char* args;
  double (*reference)(double);
  // The gradient operator's inputs: x, y and d for dy.
  std::string gradient = "";
  // Where it is defined and smooth.
  double low = -4, high = 4;
  // The relative error allowed, in epsilons of the type; 0 if only the absolute one is small.
  double epsilons = 4;
};

std::vector<Function> Functions() {
  return {
      {"Negative", "", [](double x) { return -x; }},
      {"Abs", "", [](double x) { return std::abs(x); }, "xd"},
      {"Sign", "", [](double x) -> double { return (x > 0) - (x < 0); }},
      {"Scale", "scale=-1.5", [](double x) { return -1.5 * x; }},
      {"Sqr", "", [](double x) { return x * x; }},
      {"Sqrt", "", [](double x) { return std::sqrt(x); }},
      {"Rsqrt", "", [](double x) { return 1 / std::sqrt(x); }, "dy", 0.5},
      {"Exp", "", [](double x) { return std::exp(x); }},
      {"Log", "", [](double x) { return std::log(x); }},
      {"Pow", "exponent=2.0", [](double x) { return x * x; }},
      {"Pow", "exponent=3.0", [](double x) { return std::pow(x, 3); }},
      {"Pow", "exponent=5.0", [](double x) { return std::pow(x, 5); }},
      {"Pow", "exponent=-1.0", [](double x) { return 1 / x; }},
      {"Pow", "exponent=-1.25", [](double x) { return std::pow(x, -1.25); }},
      {"ReplaceNaN", "value=2.5", [](double x) { return std::isnan(x) ? 2.5 : x; }},
      {"Clip", "min=-1.5 max=2", [](double x) { return std::clamp(x, -1.5, 2.0); }, "yd"},
      {"Clip", "max=0.5", [](double x) { return std::min(x, 0.5); }, "yd"},
      {"StopGradient", "", [](double x) { return x; }},
      {"Relu", "", [](double x) { return x < 0 ? 0 : x; }, "yd"},
      {"LeakyRelu", "alpha=0.25", [](double x) { return x < 0 ? x / 4 : x; }, "yd"},
      {"LeakyRelu", "alpha=0.0", [](double x) { return x < 0 ? x * 0 : x; }, "yd"},
      {"Elu", "alpha=0.5", [](double x) { return x < 0 ? std::expm1(x) / 2 : x; }, "yd"},
      {"Sigmoid", "", Logistic, "yd"},
      {"Tanh", "", [](double x) { return std::tanh(x); }, "yd"},
      {"Softplus", "", [](double x) { return x > 50 ? x : std::log1p(std::exp(x)); }, "yd"},
      {"Swish", "", [](double x) { return Gate(x, Logistic(x)); }, "xyd"},
      // Far below 0, the rounding of x is magnified by the steep exponentials.
      {"Gelu", "", [](double x) { return Gate(x, std::erfc(-x * M_SQRT1_2) / 2); }, "dx", -4, 4,
       2000},
      {"Gelu", "fast_gelu=1", FastGelu, "dx", -4, 4, 2000},
      {"Logit", "eps=0.125",
       [](double x) {
         const double p = std::clamp(x, 0.125, 0.875);
         return std::log(p / (1 - p));
       },
       "xd", 0, 1, 0},
  };
}

Tensor Mapped(const Tensor& x, const std::function<double(double)>& f) {
  std::vector<double> values = Values(x);
  for (double& value : values) value = f(value);
  return MakeTensor(x.dtype(), x.shape(), values);
}

bool SameBits(const Tensor& a, const Tensor& b) {
  return a.type() == b.type() && std::memcmp(a.raw_data(), b.raw_data(), a.nbytes()) == 0;
}

DOPPIO_DEVICE_SUITE(Unary);

TEST_P(Unary, MatchesTheReferenceInPlaceOrNot) {
  Random random(1);
  ForEachInstructionSet(device(), [&] {
    for (const Function& f : Functions()) {
      OpRunner op(device(), f.type, f.args), in_place(device(), f.type, f.args);
      in_place.InPlace(0, 0);
      for (const DataType dtype : kFloats) {
        for (const Dims& shape : {Dims{}, Dims{0, 3}, Dims{random.Int(1, 17)}, Dims{3, 23}}) {
          const Tensor x = random.Uniform(dtype, shape, f.low, f.high);
          const Tensor want = Mapped(x, f.reference);
          SCOPED_TRACE(Format("{} {} {}", f.type, f.args, x.type()));
          EXPECT_TRUE(Close(op.Run({x})[0], want, Tolerance(dtype)));
          EXPECT_TRUE(Close(in_place.Run({x})[0], want, Tolerance(dtype)));
        }
      }
    }
  });
}

// Relative to the result, so that tiny ones count, and from the least number to infinity.
template <class T>
void ExpectAccuracyEverywhere(Device device) {
  using Limits = std::numeric_limits<T>;
  std::vector<double> values = {0, 1, kNaN, kInfinity, Limits::max(), Limits::denorm_min()};
  for (int i = 0; i < 200; ++i) values.push_back(std::pow(1.04, i - 30));
  for (int i = -100; i < 100; ++i)
    values.push_back(std::ldexp(1.37, i * Limits::max_exponent / 100));
  for (size_t i = 0, count = values.size(); i < count; ++i) values.push_back(-values[i]);
  const Tensor x = MakeTensor(kDataTypeOf<T>, {std::ssize(values)}, values);
  values = Values(x);
  for (const Function& f : Functions()) {
    if (f.epsilons == 0) continue;
    const std::vector<double> got = Values(RunOp(device, f.type, {x}, f.args));
    const std::vector<double> want = Values(Mapped(x, f.reference));
    for (size_t i = 0; i < got.size(); ++i) {
      if (got[i] == want[i] || (std::isnan(got[i]) && std::isnan(want[i]))) continue;
      ASSERT_TRUE(std::isfinite(want[i]) &&
                  std::abs(got[i] - want[i]) <=
                      f.epsilons * Limits::epsilon() * std::abs(want[i]) + 1000 * Limits::min())
          << f.type << " " << f.args << " of " << values[i] << " is " << got[i] << ", not "
          << want[i];
    }
  }
}

TEST_P(Unary, IsAccurateOverTheWholeRange) {
  ForEachInstructionSet(device(), [&] {
    ExpectAccuracyEverywhere<float>(device());
    ExpectAccuracyEverywhere<double>(device());
  });
}

TEST_P(Unary, GradientsMatchFiniteDifferences) {
  Random random(2);
  ForEachInstructionSet(device(), [&] {
    for (const Function& f : Functions()) {
      if (f.gradient.empty()) continue;
      for (const DataType dtype : {kFloat, kDouble}) {
        const Tensor x = random.Uniform(dtype, {45}, f.low, f.high);
        const Tensor dy = random.Uniform(dtype, x.shape());
        std::vector<Tensor> inputs;
        for (const char letter : f.gradient) {
          inputs.push_back(letter == 'x' ? x : letter == 'd' ? dy : Mapped(x, f.reference));
        }
        std::vector<double> want = Values(dy);
        const std::vector<double> at = Values(x);
        for (size_t i = 0; i < at.size(); ++i) {
          want[i] *= (f.reference(at[i] + 1e-6) - f.reference(at[i] - 1e-6)) / 2e-6;
        }
        OpRunner op(device(), Format("{}Gradient", f.type), f.args);
        EXPECT_TRUE(Close(op.InPlace(f.gradient.find('d'), 0).Run(inputs)[0],
                          MakeTensor(dtype, x.shape(), want), dtype == kFloat ? 1e-5 : 1e-8))
            << f.type << " " << f.args;
      }
    }
  });
}

TEST_P(Unary, BitsDependOnNeitherPositionNorThreads) {
  const Tensor x = Random(3).Uniform(kFloat, {20011}, -9, 9);
  for (const char* type : {"Sigmoid", "Gelu", "Softplus"}) {
    const Tensor whole = RunOp(device(), type, {x});
    const ScopedThreads threads(3);
    for (const int64_t size : {1, 7, 21, 9001}) {
      const Tensor part = RunOp(device(), type, {x.Slice(0, 5, 5 + size)});
      EXPECT_TRUE(SameBits(part, whole.Slice(0, 5, 5 + size))) << type << " " << size;
    }
  }
}

TEST_P(Unary, TakesIntegers) {
  ForEachInstructionSet(device(), [&] {
    for (const DataType dtype : {kInt32, kInt64}) {
      const Tensor x = Random(4).Uniform(dtype, {37}, -9, 9);
      const auto expect = [&](const char* type, const char* args, double (*f)(double)) {
        EXPECT_TRUE(Close(RunOp(device(), type, {x}, args), Mapped(x, f))) << type << " " << args;
      };
      expect("Negative", "", [](double v) { return -v; });
      expect("Abs", "", [](double v) { return std::abs(v); });
      expect("Sqr", "", [](double v) { return v * v; });
      expect("Relu", "", [](double v) { return std::max(v, 0.0); });
      expect("Sign", "", [](double v) { return std::clamp(v, -1.0, 1.0); });
      expect("Clip", "min=-2.5 max=3", [](double v) { return std::clamp(v, -2.0, 3.0); });
      expect("Clip", "min=0.5", [](double v) { return std::max(v, 1.0); });
      expect("Mod", "divisor=4", [](double v) { return std::fmod(v, 4); });
      expect("Mod", "divisor=-1", [](double) { return 0.0; });
      expect("Mod", "divisor=4 sign_follow_divisor=1",
             [](double v) { return v - 4 * std::floor(v / 4); });
      expect("Mod", "divisor=-4 sign_follow_divisor=1",
             [](double v) { return v + 4 * std::floor(v / -4); });
    }
    constexpr int64_t kBig = (int64_t{1} << 62) + 1, kLeast = INT64_MIN;
    const Tensor big = Tensor::From<int64_t>({3}, {kBig + 1, kLeast, 5});
    EXPECT_TRUE(SameBits(RunOp(device(), "Mod", {big}, Format("divisor={}", kBig)),
                         Tensor::From<int64_t>({3}, {1, kLeast % kBig, 5})));
    EXPECT_TRUE(SameBits(RunOp(device(), "Clip", {big}, Format("max={}", kBig)),
                         Tensor::From<int64_t>({3}, {kBig, kLeast, 5})));
  });
}

TEST_P(Unary, ClipGradientKnowsABoundThatHalfRounds) {
  const Tensor y = RunOp(device(), "Clip", {MakeTensor(kFloat16, {2}, {0, 1})}, "max=0.1");
  const Tensor dy = MakeTensor(kFloat16, {2}, {3, 3});
  EXPECT_EQ(Values(RunOp(device(), "ClipGradient", {y, dy}, "max=0.1")), (std::vector{3.0, 0.0}));
}

TEST_P(Unary, CastsBetweenAllTypesAsTensorsDo) {
  std::vector<double> values = {0,   1,    -1,   0.5,   -2.75,     300, 70000,
                                3e9, -3e9, 1e19, -1e30, kInfinity, kNaN};
  for (int i = 0; i < 30; ++i) values.push_back(std::pow(-4.3, i));
  for (const double limit : {0x1p7, 0x1p8, 0x1p15, 0x1p16, 0x1p31, 0x1p32, 0x1p63, 0x1p64}) {
    values.insert(values.end(), {limit, limit - 1, limit - 0.5, -limit, -limit - 1, 0.9 * limit});
  }
  const Tensor source = MakeTensor(kDouble, {std::ssize(values)}, values);
  ForEachInstructionSet(device(), [&] {
    for (int to = 0; to <= static_cast<int>(kDouble); ++to) {
      OpRunner cast(device(), "Cast", Format("to='{}'", static_cast<DataType>(to)));
      for (int from = 0; from <= static_cast<int>(kDouble); ++from) {
        const Tensor x = source.To(static_cast<DataType>(from));
        const Tensor want = x.To(static_cast<DataType>(to));
        EXPECT_TRUE(Close(cast.Run({x})[0], want)) << Format("{} to {}", x.dtype(), want.dtype());
      }
    }
  });
  const Tensor x = source.To(kFloat), half = x.To(kFloat16);
  const Tensor near_tie = Tensor::From<int64_t>({1}, {(int64_t{1} << 60) + (int64_t{1} << 36) + 1});
  EXPECT_TRUE(Close(RunOp(device(), "Cast", {near_tie}), near_tie.To(kFloat)));
  EXPECT_TRUE(Close(RunOp(device(), "Cast", {x}, "to=10"), x.To(kInt64)));
  EXPECT_TRUE(Close(RunOp(device(), "Cast", {x}, "to='INT32'"), x.To(kInt32)));
  EXPECT_TRUE(Close(RunOp(device(), "FloatToHalf", {x}), half));
  EXPECT_TRUE(Close(RunOp(device(), "HalfToFloat", {half}), half.To(kFloat)));
  EXPECT_TRUE(Close(RunOp(device(), "FloatToHalf", {x}, "clip=1"),
                    Mapped(half, [](double v) { return std::clamp(v, -65504.0, 65504.0); })));
}

TEST_P(Unary, RefusesMistakes) {
  const Tensor x = Random(5).Uniform(kFloat, {3}), ints = x.To(kInt32);
  const auto refuses = [&](const char* type, const std::vector<Tensor>& inputs, const char* args,
                           const char* text) {
    EXPECT_TRUE(Refuses([&] { RunOp(device(), type, inputs, args); }, text)) << type;
  };
  refuses("Sigmoid", {ints}, "", "is int32, but must be");
  refuses("ReluGradient", {x, x.Slice(0, 0, 2)}, "", "is [2]");
  refuses("LeakyReluGradient", {x, x}, "alpha=-1.0", "must be 0 or more");
  refuses("Logit", {x}, "eps=0.5", "below 0.5");
  refuses("Mod", {ints}, "divisor=0", "\"divisor\" is 0");
  refuses("Mod", {ints}, "divisor=4294967296", "is int32");
  refuses("Pow", {x}, "", "neither");
  refuses("Pow", {x, x}, "exponent=2.0", "both");
  refuses("Cast", {x}, "to='text'", "\"text\"");
  refuses("HalfToFloat", {x}, "", "must be float16");
}

}  // namespace
}  // namespace doppio::test
