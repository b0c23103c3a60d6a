// Inputs that are large enough for a GPU's streaming pass.

#include <algorithm>
#include <cmath>

#include "doppio/tests/support/support.h"

namespace doppio::test {
namespace {

DOPPIO_DEVICE_SUITE(LargeReductions);

TEST_P(LargeReductions, TakeEachValueOnce) {
  // Small integers add up exactly. A stray 0 would win among the others.
  Random random(1);
  const Dims all = {1100000};
  const Tensor integers = random.Uniform(DataType::kInt32, all, -9, 9).To(DataType::kFloat);
  const Tensor values[] = {integers, integers, random.Uniform(DataType::kFloat, all, -2, -1),
                           random.Uniform(DataType::kFloat, all, 1, 2)};
  const char* const types[] = {"ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin"};
  const std::pair<int, Dims> cases[] = {
      {1, {65537, 16, 1}}, {3, {5001, 211, 1}}, {0, {1, 1048579, 1}}, {1, {3, 350001, 1}},
      {0, {1, 80661, 13}}, {2, {1, 80661, 13}}, {1, {3, 43700, 8}},   {1, {2, 5, 104860}},
      {0, {1, 259, 4100}}, {0, {3, 50001, 7}}};
  for (const auto& [kind, shape] : cases) {
    const int64_t outer = shape[0], count = shape[1], inner = shape[2];
    std::vector<double> want(outer * inner);
    for (int64_t i = 0; i < outer * inner; ++i) {
      const float* line = values[kind].data<float>() + i / inner * count * inner + i % inner;
      double total = line[0];
      for (int64_t k = 1; k < count; ++k) {
        const double next = line[k * inner];
        total = kind < 2 ? total + next : kind == 2 ? std::max(total, next) : std::min(total, next);
      }
      want[i] = kind == 1 ? total / count : total;
    }
    const Tensor input = values[kind].Slice(0, 0, Product(shape)).View(shape);
    EXPECT_TRUE(Close(RunOp(device(), types[kind], {input}, "axes=[1]"),
                      MakeTensor(DataType::kFloat, {outer, 1, inner}, want), kind == 1 ? 1e-7 : 0))
        << types[kind] << " " << ToString(shape);
  }
}

TEST_P(LargeReductions, KeepANaNInTheLastPlace) {
  Tensor x(DataType::kFloat, {349527, 3});
  std::fill_n(x.mutable_data<float>(), x.numel(), -2.0F)[-1] = NAN;
  EXPECT_TRUE(Close(RunOp(device(), "ReduceFrontMax", {x}),
                    MakeTensor(DataType::kFloat, {3}, {-2, -2, NAN})));
}

}  // namespace
}  // namespace doppio::test
