#pragma once

#include <random>
#include <string>
#include <vector>

#include "doppio/core/io/tensor_file.h"
#include "doppio/core/summary.h"

// What the flags say to feed.
namespace doppio::cli {

// The files of a flag. A path may have a comma of its own.
std::vector<std::string> Paths(const std::string& list);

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

// For a net that fails its type check, the types of inputs to narrow: those with which it gets
// furthest, so that its error is not blamed on NumPy's defaults. `known` has the weights.
TypeSet BestNarrowing(const NetDef& def, Facts known, const std::map<std::string, Tensor>& fed,
                      const SummaryOptions& options);

}  // namespace doppio::cli
