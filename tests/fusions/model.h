#pragma once

#include <optional>
#include <string>
#include <vector>

#include "doppio/core/predictor.h"
#include "doppio/tests/support/support.h"

namespace doppio::test {

// A net under construction, with its weights and one request. Its output is "y".
struct Model {
  explicit Model(uint64_t seed) : random(seed) {}

  // Adds a lookup in a new table of 9 rows, and returns the name of its result.
  std::string AddLookup(int64_t batch, int64_t width, int64_t longest = 3,
                        const std::string& type = "SparseLengthsSum",
                        DataType dtype = DataType::kFloat);
  // Adds a new input, and returns its name.
  std::string AddInput(Tensor value);
  // Adds PermutePooledEmbs in a random order, which is in its arguments, or in `lists`.
  void AddPermute(const std::string& input, const std::vector<int64_t>& dims,
                  NamedTensors* lists = nullptr);

  Tensor& input(const std::string& name);

  // With no device, a line that starts like "2:" runs on that GPU, and the others on the first.
  Predictor Make(std::optional<Device> device, bool optimize = true) const;
  // The result as written, on the CPU.
  Tensor Expected() const;
  // Checks the optimized result, and returns the types of the operators that gave it.
  std::string Check(Device device, double tolerance = 1e-5) const;

  Random random;
  std::vector<std::string> lines;  // for MakeNet
  NamedTensors weights;
  NamedTensors inputs;
};

}  // namespace doppio::test
