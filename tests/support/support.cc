#include "doppio/tests/support/support.h"

#include <hwy/targets.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <numeric>

#include "doppio/core/tensor_iterator.h"
#include "doppio/utils/thread_pool.h"

namespace doppio::test {

void DeviceTest::SetUp() {
  if (device().is_cpu() || CudaDeviceCount() > 0) return;
  ASSERT_FALSE(std::getenv("DOPPIO_REQUIRE_GPU")) << "there is no GPU";
  GTEST_SKIP() << "there is no GPU";
}

std::string DeviceTestName(const testing::TestParamInfo<Device>& info) {
  return info.param.is_cpu() ? "cpu" : "cuda";
}

int64_t Random::Int(int64_t low, int64_t high) {
  return std::uniform_int_distribution<int64_t>(low, high)(engine_);
}

Dims Random::Shape(int rank, int64_t low, int64_t high) {
  Dims shape;
  while (shape.size() < rank) shape.push_back(Int(low, high));
  return shape;
}

std::vector<int64_t> Random::Permutation(int64_t size) {
  std::vector<int64_t> order(size);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::shuffle(order, engine_);
  return order;
}

Tensor Random::Uniform(DataType dtype, const Dims& shape, double low, double high) {
  if (dtype == DataType::kBool) low = 0, high = 1;
  std::vector<double> values(Product(shape));
  for (double& value : values) {
    value = IsFloating(dtype) ? std::uniform_real_distribution<double>(low, high)(engine_)
                              : Int(std::ceil(low), std::floor(high));
  }
  return MakeTensor(dtype, shape, values);
}

std::vector<double> Values(const Tensor& tensor) {
  const Tensor dense = tensor.To(Device::Cpu()).To(DataType::kDouble).Contiguous();
  return {dense.values<double>().begin(), dense.values<double>().end()};
}

Tensor MakeTensor(DataType dtype, const Dims& shape, const std::vector<double>& values) {
  return Tensor::From<double>(shape, values).To(dtype);
}

double Tolerance(DataType dtype) {
  switch (dtype) {
    case DataType::kDouble:
      return 1e-13;
    case DataType::kFloat:
      return 2e-6;
    case DataType::kFloat16:
      return 2e-3;
    case DataType::kBFloat16:
      return 1.6e-2;
    default:
      return 0;
  }
}

testing::AssertionResult Close(const Tensor& got, const Tensor& want, double tolerance) {
  if (got.type() != want.type()) {
    return testing::AssertionFailure() << Format("got {}, want {}", got.type(), want.type());
  }
  const std::vector<double> a = Values(got), b = Values(want);
  for (size_t i = 0; i < a.size(); ++i) {
    const bool near =
        std::isfinite(b[i]) && std::abs(a[i] - b[i]) <= tolerance * (1 + std::abs(b[i]));
    if (a[i] == b[i] || near || (std::isnan(a[i]) && std::isnan(b[i]))) continue;
    return testing::AssertionFailure()
           << Format("element {} of {}: got {}, want {}", i, got.type(), a[i], b[i]);
  }
  return testing::AssertionSuccess();
}

testing::AssertionResult Refuses(const std::function<void()>& action, const std::string& text) {
  try {
    action();
  } catch (const Error& error) {
    if (std::string_view(error.what()).contains(text)) return testing::AssertionSuccess();
    return testing::AssertionFailure() << "the error is: " << error.what();
  }
  return testing::AssertionFailure() << "there was no error";
}

void ForEachInstructionSet(Device device, const std::function<void()>& body) {
  if (!device.is_cpu()) return body();
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    SCOPED_TRACE(hwy::TargetName(target));
    hwy::SetSupportedTargetsForTest(target);
    body();
  }
  hwy::SetSupportedTargetsForTest(0);
}

ScopedThreads::ScopedThreads(int count) { SetNumThreads(count); }
ScopedThreads::~ScopedThreads() { SetNumThreads(0); }

ScopedIndexLimit::ScopedIndexLimit(int64_t limit) {
  TensorIterator::SetIndexLimitForTesting(limit);
}
ScopedIndexLimit::~ScopedIndexLimit() { TensorIterator::SetIndexLimitForTesting(INT32_MAX); }

}  // namespace doppio::test
