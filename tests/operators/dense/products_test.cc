#include <cmath>
#include <tuple>

#include "doppio/operators/dense/gemm.h"
#include "doppio/tests/support/support.h"

namespace doppio::test {
namespace {

using enum DataType;

DOPPIO_DEVICE_SUITE(Products);

// Small whole numbers, whose sums of products are exact in float in any order.
Tensor Whole(Random& random, DataType dtype, const Dims& shape) {
  return random.Uniform(kInt32, shape, -3, 3).To(dtype);
}

Tensor Flip(const Tensor& matrix, bool flip = true) {
  return flip ? matrix.Permute({1, 0}).Contiguous() : matrix;
}

// numpy.matmul of two tensors of one rank, plus a bias.
Tensor Reference(const Tensor& a, const Tensor& b, const Tensor& bias = {}) {
  const int rank = a.rank();
  const int64_t m = a.size(rank - 2);
  const int64_t k = a.size(rank - 1);
  const int64_t n = b.size(rank - 1);
  const Dims batch = BroadcastShapes(a.shape().slice(0, rank - 2), b.shape().slice(0, rank - 2));
  const std::vector<double> left = Values(a.Expand(batch + Dims{m, k}));
  const std::vector<double> right = Values(b.Expand(batch + Dims{k, n}));
  const Dims shape = batch + Dims{m, n};
  std::vector<double> c =
      bias.defined() ? Values(bias.Expand(shape)) : std::vector<double>(Product(shape));
  for (int64_t i = 0; i < Product(batch) * m; ++i) {
    for (int64_t l = 0; l < k; ++l) {
      const double factor = left[i * k + l];
      const double* row = right.data() + (i / m * k + l) * n;
      double* out = c.data() + i * n;
      for (int64_t j = 0; j < n; ++j) out[j] += factor * row[j];
    }
  }
  return MakeTensor(a.dtype(), shape, c);
}

void CheckEveryLayout(Device device, Random& random, DataType dtype, int64_t m, int64_t n,
                      int64_t k) {
  SCOPED_TRACE(Format("{} m={} n={} k={}", dtype, m, n, k));
  const Tensor a = Whole(random, dtype, {m, k});
  const Tensor b = Whole(random, dtype, {k, n});
  const Tensor bias = Whole(random, dtype, {n});
  const Tensor plain = Reference(a, b);
  const Tensor biased = Reference(a, b, bias);
  const Tensor at = Flip(a);
  const Tensor bt = Flip(b);
  ForEachInstructionSet(device, [&] {
    EXPECT_TRUE(Close(RunOp(device, "FC", {a, bt, bias}), biased));
    EXPECT_TRUE(Close(RunOp(device, "FCTransposed", {a, b, bias}), biased));
    EXPECT_TRUE(Close(RunOp(device, "MatMul", {at, b}, "trans_a=1"), plain));
    EXPECT_TRUE(Close(RunOp(device, "MatMul", {at, bt}, "trans_a=1 trans_b=1"), plain));
  });
}

TEST_P(Products, MatchAtEveryEdgeOfATile) {
  Random random(1);
  for (int64_t n = 0; n <= 70; ++n) {
    for (const DataType dtype : {kFloat, n % 2 ? kDouble : n % 4 ? kFloat16 : kBFloat16}) {
      CheckEveryLayout(device(), random, dtype, random.Int(0, 14), n, random.Int(0, 40));
    }
  }
}

TEST_P(Products, MatchAcrossBlocks) {
  Random random(2);
  const ScopedThreads threads(3);
  for (const auto& [m, n, k] : {std::tuple(1, 147, 130),
                                {2, 75, 530},
                                {55, 27, 521},
                                {35, 140, 500},
                                {200, 1, 70},
                                {101, 3, 90},
                                {300, 70, 1},
                                {16, 512, 70},
                                {60, 41, 132},
                                {4, 11, 4200},
                                {1, 1, 40000},
                                {3, 2, 33000}}) {
    for (const DataType dtype : {kFloat, m % 2 ? kFloat16 : kDouble}) {
      CheckEveryLayout(device(), random, dtype, m, n, k);
    }
  }
}

TEST_P(Products, InfinityStaysInItsRow) {
  // The edge of a row is read twice, and must not turn into infinity times zero.
  for (int k = 1; k < 20; ++k) {
    std::vector<double> x(2 * k, 1);
    x[k / 2] = INFINITY;
    const Tensor ones = MakeTensor(kFloat, {2, k}, std::vector<double>(2 * k, 1));
    const Tensor y = RunOp(device(), "MatMul", {MakeTensor(kFloat, {2, k}, x), ones}, "trans_b=1");
    EXPECT_EQ(Values(y), (std::vector<double>{INFINITY, INFINITY, 1.0 * k, 1.0 * k}));
  }
}

TEST_P(Products, AxesFlatten) {
  Random random(3);
  const Tensor x = Whole(random, kFloat, {2, 3, 4, 5});
  const Tensor w = Whole(random, kFloat, {7, 1, 10, 2});
  const Tensor bias = Whole(random, kFloat, {7});
  const Tensor wt = Flip(w.View({7, 20}));
  EXPECT_TRUE(Close(RunOp(device(), "FC", {x, w, bias}, "axis=-2 axis_w=2"),
                    Reference(x.View({6, 20}), wt, bias).View({2, 3, 7})));
  EXPECT_TRUE(
      Close(RunOp(device(), "MatMul", {x, w, Whole(random, kInt32, {42})}, "axis_a=2 trans_b=1"),
            Reference(x.View({6, 20}), wt).View({42})));
}

TEST_P(Products, LayerGradientsMatch) {
  Random random(4);
  for (const bool transposed : {false, true}) {
    OpRunner op(device(), transposed ? "FCTransposedGradient" : "FCGradient", "axis=2", 3);
    for (const auto& [m, n, k] :
         {std::tuple(5, 19, 13), {70, 1, 33}, {0, 3, 4}, {3, 0, 4}, {3, 4, 0}, {90, 50, 21}}) {
      const DataType dtype = m == 5 ? kBFloat16 : kFloat;
      const Tensor x = Whole(random, dtype, {m, k});
      const Tensor w = Whole(random, dtype, {n, k});
      const Tensor dy = Whole(random, dtype, {m, n});
      const Tensor ones = MakeTensor(dtype, {1, m}, std::vector<double>(m, 1));
      const auto got = op.Run({x.View({1, m, k}), Flip(w, transposed), dy.View({1, m, n})});
      EXPECT_TRUE(Close(got[0], Flip(Reference(Flip(dy), x), transposed)));
      EXPECT_TRUE(Close(got[1], Reference(ones, dy).View({n})));
      EXPECT_TRUE(Close(got[2], Reference(dy, w).View({1, m, k})));
    }
    if (device().is_cpu()) {
      EXPECT_EQ(op.AllocationsOfWarmRun(), 0);
    }
  }
}

TEST_P(Products, BatchesBroadcast) {
  Random random(5);
  for (int trial = 0; trial < 120; ++trial) {
    const DataType dtype = trial % 3 ? kFloat : kFloat16;
    const bool trans_a = random.Int(0, 1);
    const bool trans_b = random.Int(0, 1);
    const Dims sizes = random.Shape(3, trial % 10 ? 1 : 0, trial % 2 ? 3 : 11);
    Dims a_batch = random.Shape(3, 1, 3);
    Dims b_batch = a_batch;
    for (int i = 0; i < 3; ++i) {
      if (random.Int(0, 1)) (random.Int(0, 1) ? a_batch : b_batch)[i] = 1;
    }
    const Tensor a = Whole(random, dtype, a_batch + Dims{sizes[0], sizes[1]});
    const Tensor b = Whole(random, dtype, b_batch + Dims{sizes[1], sizes[2]});
    const auto stored = [](const Tensor& factor, bool transposed) {
      return transposed ? factor.Permute({0, 1, 2, 4, 3}).Contiguous() : factor;
    };
    const Tensor got =
        RunOp(device(), "BatchMatMul", {stored(a, trans_a), stored(b, trans_b)},
              Format("broadcast=1 trans_a={} trans_b={}", int{trans_a}, int{trans_b}));
    EXPECT_TRUE(Close(got, Reference(a, b))) << trial;
  }
}

TEST_P(Products, VectorsLoseTheirDimension) {
  Random random(6);
  const Tensor v = Whole(random, kFloat, {5});
  const Tensor matrices = Whole(random, kFloat, {2, 5, 3});
  const Tensor want = Reference(v.View({1, 1, 5}), matrices).View({2, 3});
  EXPECT_TRUE(Close(RunOp(device(), "BatchMatMul", {v, matrices}), want));
  EXPECT_TRUE(Close(RunOp(device(), "BatchMatMul", {matrices, v}, "trans_a=1"), want));
  EXPECT_TRUE(Close(RunOp(device(), "BatchMatMul", {v, v}),
                    Reference(v.View({1, 5}), v.View({5, 1})).View({1})));
}

TEST_P(Products, RefuseWhatDoesNotFit) {
  Random random(7);
  const auto refuses = [&](const char* type, const std::vector<Dims>& shapes, const char* args,
                           const char* text) {
    std::vector<Tensor> inputs;
    inputs.reserve(shapes.size());
    for (const Dims& shape : shapes) inputs.push_back(random.Uniform(kFloat, shape));
    const int outputs = std::string(type) == "FCGradient" ? 2 : 1;
    EXPECT_TRUE(Refuses([&] { OpRunner(device(), type, args, outputs).Run(inputs); }, text));
  };
  refuses("FC", {{2, 3}, {3, 4}, {3}}, "",
          R"(weight "x1" is [3, 4], but input "x0" is [2, 3] and needs [N, 3])");
  refuses("FCTransposed", {{2, 3}, {4, 3}, {3}}, "", "needs [3, N]");
  refuses("FC", {{2, 3}, {4, 3}, {3}}, "", R"(bias "x2")");
  refuses("FC", {{2, 3}, {4, 3}, {4}}, "axis_w=2", "axis_w");
  refuses("FC", {{2, 3}, {4, 3}, {4}}, "float16_compute=1", "float16_compute");
  refuses("FCGradient", {{2, 3}, {4, 3}, {4, 2}}, "", "the layer's output is [2, 4]");
  refuses("MatMul", {{4, 3}, {4, 3}}, "", "cannot multiply");
  refuses("MatMul", {{4, 3}, {3, 2}, {7}}, "", "the product is [4, 2]");
  refuses("BatchMatMul", {{2, 4, 3}, {1, 3, 2}}, "", "unless broadcast is set");
  refuses("BatchMatMul", {{2, 4, 3}, {3, 3, 2}}, "broadcast=1", "be equal or 1");
  refuses("BatchMatMul", {{}, {3}}, "", R"("x0")");
  const Tensor x = random.Uniform(kFloat, {2, 2});
  EXPECT_TRUE(Refuses([&] { RunOp(device(), "MatMul", {x, x.To(kDouble)}); }, "float64"));
}

TEST(CpuProducts, HaveTheSameBitsAtAnyThreadCount) {
  Random random(8);
  for (const auto& [batch, m, n, k] :
       {std::tuple(1, 1, 700, 300), {1, 17, 205, 603}, {1, 301, 45, 530}, {67, 27, 27, 16}}) {
    for (int flips = 0; flips < 4; ++flips) {
      const Tensor a = random.Uniform(kFloat, flips / 2 ? Dims{batch, k, m} : Dims{batch, m, k});
      const Tensor b = random.Uniform(kFloat, flips % 2 ? Dims{batch, n, k} : Dims{batch, k, n});
      OpRunner op(Device::Cpu(), "BatchMatMul",
                  Format("trans_a={} trans_b={}", flips / 2, flips % 2));
      Tensor first;
      for (const int count : {1, 2, 7}) {
        const ScopedThreads threads(count);
        const Tensor got = op.Run({a, b})[0];
        if (count == 1) first = got.Clone();
        EXPECT_TRUE(Close(got, first));
        EXPECT_EQ(op.AllocationsOfWarmRun(), 0);
      }
    }
  }
}

// Half of the values become zero.
Tensor Rectified(const Tensor& tensor) {
  std::vector<double> values = Values(tensor);
  for (double& value : values) value = std::max(value, 0.0);
  return MakeTensor(tensor.dtype(), tensor.shape(), values);
}

TEST(CpuProducts, SkipZerosButNotInfinitiesOrNaNs) {
  Random random(9);
  const ScopedThreads threads(3);
  for (int trial = 0; trial < 24; ++trial) {
    const int64_t m = trial == 0 ? 200 : random.Int(29, 40);
    const int64_t n = trial == 1 ? 530 : 21 + 8 * trial + random.Int(0, 7);
    const int64_t k = trial == 2 ? 530 : random.Int(32, 140);
    const DataType dtype = trial % 5 == 3 ? kFloat16 : kFloat;
    Tensor a = Rectified(Whole(random, kFloat, {m, k})), b = Whole(random, kFloat, {k, n});
    Tensor& spoiled = trial % 3 ? b : a;
    spoiled.mutable_data<float>()[random.Int(0, spoiled.numel() - 1)] = trial % 4 == 0   ? NAN
                                                                        : trial % 4 == 1 ? INFINITY
                                                                                         : 0;
    const Tensor bias = Whole(random, dtype, {n}), left = a.To(dtype), right = b.To(dtype);
    const Tensor plain = Reference(left, right), biased = Reference(left, right, bias);
    ForEachInstructionSet(Device::Cpu(), [&] {
      EXPECT_TRUE(Close(RunOp({}, "FC", {left, Flip(right), bias}), biased)) << trial;
      EXPECT_TRUE(Close(RunOp({}, "MatMul", {Flip(left), right}, "trans_a=1"), plain)) << trial;
    });
  }
}

TEST(CpuProducts, SkipZerosWithTheSameBitsAtAnyThreadCount) {
  Random random(10);
  const Tensor x = Rectified(random.Uniform(kFloat, {205, 333}));
  const Tensor dy = Rectified(random.Uniform(kFloat, {205, 150}));
  Tensor w = random.Uniform(kFloat, {150, 333});
  w.mutable_data<float>()[1000] = INFINITY;
  OpRunner op(Device::Cpu(), "FCGradient", "", 3);
  const std::vector<Tensor> first = op.Run({x, w, dy});
  EXPECT_TRUE(Close(first[0], Reference(Flip(dy), x), 1e-6));
  EXPECT_TRUE(Close(first[2], Reference(dy, w), 2e-6));
  for (const int count : {1, 3, 7}) {
    const ScopedThreads threads(count);
    const std::vector<Tensor> got = op.Run({x, w, dy});
    for (int i = 0; i < 3; ++i) EXPECT_TRUE(Close(got[i], first[i]));
    EXPECT_EQ(op.AllocationsOfWarmRun(), 0);
  }
}

TEST(CpuProducts, LongSumsDoNotDrift) {
  const int64_t size = 1 << 23;
  const Tensor v = Tensor::From<float>({1}, {0.3F}).Expand({size}).Contiguous();
  const double exact = double{0.3F} * 0.3F * size;
  EXPECT_NEAR(Values(RunOp(Device::Cpu(), "BatchMatMul", {v, v}))[0], exact, exact * 1e-5);
}

}  // namespace
}  // namespace doppio::test
