#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "doppio/core/tensor.h"

// What is asked of the gradient generator.
namespace doppio {

struct GradientRequest {
  // Either a loss, whose elements are summed,
  std::string loss = "";
  // or outputs, and for each the blob that its gradient is fed in.
  std::vector<std::string> outputs = {};
  std::vector<std::string> output_gradients = {};
  // The blobs whose gradients are wanted; by default, every differentiable input of the net. For an
  // input that the net overwrites, that is the value fed; for any other blob, its last value.
  std::vector<std::string> wrt = {};
  // Leaves out those of `wrt` that have no gradient, as the default does, instead of refusing them.
  bool only_reachable = false;
  // Makes sparse gradients dense.
  bool dense = false;
};

// The gradient of blob `x` is in `x_grad`. If only lookups read `x`, it is sparse instead: the rows
// `x_grad_values` add to the rows `x_grad_indices` of `x`, which may repeat.
struct Gradient {
  bool is_sparse() const { return !indices.empty(); }

  std::string blob;
  std::string values;
  std::string indices;
};

enum class Optimizer { kSgd, kAdagrad, kRowwiseAdagrad, kAdam };

// From "sgd", "adagrad", "rowwise_adagrad" or "adam".
Optimizer ParseOptimizer(std::string_view name);

struct TrainingRequest {
  std::string loss;
  Optimizer optimizer = Optimizer::kSgd;
  // Positive.
  float learning_rate = 0;
  // The types of the net's weights, which size the optimizer's state.
  std::map<std::string, TensorType> weights = {};
  // The weights to train; by default, all of floats that the loss depends on.
  std::vector<std::string> wrt = {};
  bool dense = false;
};

}  // namespace doppio
