#pragma once

#include <cstdint>

#include "doppio/core/operator.h"

// DotInteraction, which fused_interaction.cc puts in the place of DLRM's pairwise products.
namespace doppio {

// Input 0 has the pairs, each as i * features + j, and input 1 the columns that lead each row of
// the output, if there are any. The others are the sources: one [batch, width] for each feature, or
// a single [batch, features, width].
struct Interaction {
  static constexpr int kMaxFeatures = 256, kMaxWidth = 1024;

  Interaction() = default;
  explicit Interaction(const Operands& io)
      : batch(io.output(0).size(0)),
        pairs(io.input(0).numel()),
        lead(io.output(0).size(1) - pairs),
        first_source(lead > 0 ? 2 : 1),
        sources(io.num_inputs() - first_source),
        per_source(io.input(first_source).rank() == 3 ? io.input(first_source).size(1) : 1),
        features(sources * per_source),
        width(io.input(first_source).shape().back()) {}

  double Flops() const { return 2.0 * batch * pairs * width; }

  int64_t batch = 0;
  int64_t pairs = 0;
  int64_t lead = 0;
  int first_source = 0;
  int sources = 0;
  int per_source = 0;
  int features = 0;
  int width = 0;
};

}  // namespace doppio
