#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "doppio/tests/support/support.h"

namespace doppio::test {

// Something that must take any bytes and either work or throw an Error.
struct FuzzTarget {
  std::string_view name;
  // Valid inputs, from Doppio's own writers.
  std::vector<std::string> (*seeds)();
  // Says in a few words what came of it.
  std::string (*run)(std::string_view bytes);
  // Changes an input in ways that keep its form, or returns false. May be null.
  bool (*mutate)(std::string& bytes, Random& random) = nullptr;
};

struct FuzzOutcome {
  bool refused = false;
  std::string text;
};

const std::vector<FuzzTarget>& FuzzTargets();

// Runs the target under a small memory limit. Throws a std::logic_error if its message is bad.
FuzzOutcome RunFuzzTarget(const FuzzTarget& target, std::string_view bytes);

// A temporary folder of this process, and the only place that the targets write to.
const std::string& FuzzFolder();

FuzzTarget NetTarget();

}  // namespace doppio::test
