#pragma once

#include <set>
#include <string>
#include <vector>

#include "doppio/core/summary.h"

namespace doppio::cli {

// The net as a Graphviz graph. Weights are listed inside the operators that read them.
std::string ToDot(const NetDef& def, const NetSummary& summary,
                  const std::set<std::string>& weights, const std::vector<std::string>& outputs);

}  // namespace doppio::cli
