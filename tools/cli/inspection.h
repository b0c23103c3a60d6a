#pragma once

#include <set>
#include <string>
#include <vector>

#include "doppio/core/summary.h"
#include "doppio/proto/doppio.pb.h"

namespace doppio::cli {

// A net and what the flags tell of its blobs, for `check` and `draw`. Nothing large is run, and
// inputs that no flag gives get the shapes that `bench` would make up.
struct Inspection {
  struct Finding {
    // Starts with the file, and the line if it is text.
    std::string message;
    bool is_problem;
  };

  explicit Inspection(const std::string& file);

  NetDef def;
  // The line of each operator; empty for a binary net.
  std::vector<int> lines;
  NetSummary summary;
  // What the net reads before it writes it is in one of these two.
  std::vector<std::string> inputs;
  std::set<std::string> weights;
  std::vector<std::string> outputs;
  // The init net's come first.
  std::vector<Finding> findings;

 private:
  void AddFindings(const std::string& file, const NetSummary& of, const std::vector<int>& at);
  Facts FactsOfInitNet();
};

// "float32 [2, 3]", or "?".
std::string ToString(const BlobFacts& blob);

}  // namespace doppio::cli
