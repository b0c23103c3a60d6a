#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "doppio/tests/support/support.h"

namespace doppio::test {

// How the operator benchmark calls one operator. Every registered operator has at least one case.
struct OperatorCase {
  std::string Name() const;
  OpRunner Runner(Device device, int64_t size) const;

  std::string type;
  // Makes valid inputs whose largest tensor, or whose output, has about `size` elements. `size` is
  // a multiple of 1024.
  std::function<std::vector<Tensor>(Random& random, int64_t size)> inputs;
  // As OpRunner takes them. "{size}" stands for the size.
  std::string args = "";
  int num_outputs = 1;
  // Tells apart several cases of one operator.
  std::string variant = "";
  // How many of the first outputs overwrite the inputs at their positions.
  int num_in_place = 0;
};

// Each file in cases/ adds its family's: const bool kAdded = AddOperatorCases({...});
bool AddOperatorCases(std::vector<OperatorCase> cases);

const std::vector<OperatorCase>& OperatorCases();

}  // namespace doppio::test
