#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "doppio/core/workspace.h"

// What can be told of a net without running it. Unlike a Net, it goes on after a problem.
namespace doppio {

// What is known of a blob.
struct BlobFacts {
  static BlobFacts Of(const Tensor& tensor) { return {tensor.type(), tensor}; }

  std::optional<TensorType> type = {};
  // Where they are known: those that were given, and small integers that follow from them.
  Tensor values = {};
  // Whether the type rests on a guess about an input.
  bool assumed = false;
  // Whether no weight has confirmed that guess yet, so that even its width may be wrong.
  bool is_loose = false;
};
using Facts = std::map<std::string, BlobFacts>;

struct NetSummary {
  struct Op {
    std::string label;
    Device device;
    std::vector<BlobFacts> inputs = {};
    std::vector<BlobFacts> outputs = {};
    // For each input, the operator that wrote it, or -1.
    std::vector<int> producers = {};
    // Those of products and convolutions; see Operator::Flops.
    double flops = 0;
  };
  struct Finding {
    int op;  // -1 for the net as a whole
    std::string message;
    // A run would fail. The others are warnings.
    bool is_problem;
  };

  std::vector<Op> ops;
  // What the net reads before it writes it, in that order: those that were known, and the others.
  std::vector<std::string> given;
  std::vector<std::string> missing;
  // Each blob as it is first read, and after the last operator.
  Facts before;
  Facts after;
  // The most bytes of known size that the net has written and still needs.
  double peak_bytes = 0;
  std::vector<Finding> findings;
};

struct SummaryOptions {
  // Overrides the placement that the net was saved with.
  std::optional<Device> device = {};
  // For a net that passes have rewritten.
  bool rewritten = false;
  bool counts_flops = true;
  // What a missing input of an operator might be, the likeliest first, given the types of its
  // other inputs by position.
  std::function<std::vector<TensorType>(const OperatorDef&, int position,
                                        const std::map<int, TensorType>& others)>
      guess = {};
};

NetSummary Summarize(const NetDef& net, Facts known, const SummaryOptions& options = {});

}  // namespace doppio
