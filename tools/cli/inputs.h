#pragma once

#include <random>
#include <string>
#include <vector>

#include "doppio/core/io/tensor_file.h"

// What the flags say to feed.
namespace doppio::cli {

// --weights
NamedTensors ReadWeights();

// --input_file, or --input with files or with --input_dims.
NamedTensors ReadInputs();

// The same, and after them the first of --batches.
NamedTensors ReadInputsAndFirstBatch();

// Floats are uniform in [0, 1). Integers are 0, the one value that is a valid id of any table.
Tensor Generate(DataType dtype, const Dims& shape, std::mt19937& engine);

// The files of --batches, in name order.
std::vector<std::string> BatchFiles();

// The tensor with NumPy's default type narrowed: float64 to float32, and int64 to int32 if every
// value fits. Any other is returned as it is.
Tensor Narrowed(const Tensor& tensor);

// The types to narrow, in the order that they are tried when a net fails its type check.
inline constexpr TypeSet kNarrowings[] = {DataType::kDouble, DataType::kInt64,
                                          TypeList<double, int64_t>{}};

}  // namespace doppio::cli
