#pragma once

#include <string>
#include <vector>

#include "doppio/core/predictor.h"
#include "doppio/tests/support/nets.h"
#include "doppio/tests/support/support.h"

// A small model with lookups and layers, which the optimizer fuses, and requests for it.
namespace doppio::test::ranker {

inline constexpr int64_t kRows = 100, kWidth = 32;

inline const std::vector<std::string> kInputs = {"ids", "lengths", "x"};
inline const std::vector<std::string> kOutputs = {"score", "total"};

inline NetDef MakeModel() {
  return MakeNet({"SparseLengthsSum table,ids,lengths a", "SparseLengthsSum w,ids,lengths c",
                  "FC x,w,b h", "FC h,v,d g", "DotProduct a,g p", "DotProduct c,g total",
                  "Softmax h q", "ReduceBackMax q score", "ReduceFrontSum p unused"});
}

inline NamedTensors Weights() {
  Random random(1);
  const auto floats = [&](const Dims& shape) { return random.Uniform(DataType::kFloat, shape); };
  return {{"table", floats({kRows, kWidth})},
          {"w", floats({kRows, kWidth})},
          {"b", floats({kRows})},
          {"v", floats({kWidth, kRows})},
          {"d", floats({kWidth})}};
}

inline NamedTensors Request(Random& random, int64_t batch) {
  const Tensor lengths = random.Uniform(DataType::kInt32, {batch}, 0, 6);
  int64_t count = 0;
  for (const int32_t length : lengths.values<int32_t>()) count += length;
  return {{"ids", random.Uniform(DataType::kInt64, {count}, 0, kRows - 1)},
          {"lengths", lengths},
          {"x", random.Uniform(DataType::kFloat, {batch, kWidth})}};
}

// Fails in a kernel, in a shape function or before the run, by `kind`.
inline NamedTensors BadRequest(Random& random, int64_t batch, int kind) {
  NamedTensors request = Request(random, batch + 1);
  Tensor &ids = request[0].second, &lengths = request[1].second, &x = request[2].second;
  switch (kind % 5) {
    case 0:
      lengths = random.Uniform(DataType::kInt32, {batch + 1}, 1, 1);
      ids = random.Uniform(DataType::kInt64, {batch + 1}, kRows, 2 * kRows);
      break;
    case 1:
      ++lengths.mutable_data<int32_t>()[0];
      break;
    case 2:
      x = random.Uniform(DataType::kFloat, {batch, kWidth + 1});
      break;
    case 3:
      x = x.To(DataType::kInt32);
      break;
    default:
      request.pop_back();
  }
  return request;
}

}  // namespace doppio::test::ranker
