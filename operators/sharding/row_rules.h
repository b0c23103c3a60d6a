#pragma once

#include <optional>
#include <vector>

#include "doppio/operators/sharding/flow.h"

namespace doppio::sharding {

// How the ranks hold a tensor.
enum class Form : char {
  kWhole = 'w',    // each has all of it
  kRows = 'r',     // each has its share of the first axis
  kPartial = 'p',  // it is the sum of theirs
};

// A way to run an operator on a rank's share of the batch.
struct RowLayout {
  std::vector<Form> inputs;
  std::vector<Form> outputs;
  // Whether it is enough work to be split even if every rank has its inputs whole.
  bool is_heavy = false;
};

// Nothing for an operator that may mix the rows of a batch, or is not known not to.
std::optional<RowLayout> FindRowLayout(const Flow::Step& step);

}  // namespace doppio::sharding
