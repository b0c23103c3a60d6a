// Fuses DLRM's dot interaction: BatchMatMul of a stack with itself, Flatten and BatchGather, with
// the Concat that makes the stack and the one that puts other columns in front of the result.

#include <algorithm>

#include "doppio/core/graph.h"
#include "doppio/operators/dense/interaction.h"

namespace doppio {
namespace {

bool IsOnAxisOne(const Graph& graph, int op, std::string_view type) {
  return graph.Is(op, type) && std::ranges::equal(graph.args(op).Ints("axis"), Dims{1});
}

bool IsConcat(const Graph& graph, int op, bool add_axis) {
  return IsOnAxisOne(graph, op, "Concat") && graph.args(op).Bool("add_axis") == add_axis &&
         !graph.args(op).Has("order");
}

// -1 unless they are a vector of positions that some stack's product has.
int64_t LargestPair(const Tensor* pairs) {
  if (!pairs || pairs->rank() != 1 || pairs->numel() == 0 || pairs->numel() > INT32_MAX ||
      !TypeSet(IndexTypes{}).contains(pairs->dtype())) {
    return -1;
  }
  const Tensor wide = pairs->To(Device::Cpu()).To(DataType::kInt64).Contiguous();
  const auto [low, high] = std::ranges::minmax(wide.values<int64_t>());
  return low >= 0 && high < int64_t{Interaction::kMaxFeatures} * Interaction::kMaxFeatures ? high
                                                                                           : -1;
}

void FuseInteraction(Graph& graph, int product) {
  const Graph::Names factors = graph.inputs(product);
  const Arguments args = graph.args(product);
  const int flatten = graph.SoleReader(product);
  if (factors[0] != factors[1] || args.Bool("trans_a") || !args.Bool("trans_b") ||
      !IsOnAxisOne(graph, flatten, "Flatten")) {
    return;
  }
  const int gather = graph.SoleReader(flatten);
  if (!IsOnAxisOne(graph, gather, "BatchGather") || graph.args(gather).Bool("match_outer")) return;
  const int64_t largest = LargestPair(graph.Constant(gather, 1));
  if (largest < 0) return;

  const int before = graph.Producer(product, 0), after = graph.SoleReader(gather);
  const bool may_stack = IsConcat(graph, before, true) && graph.outputs(before)[0] == factors[0];
  const bool may_lead = IsConcat(graph, after, false) && graph.inputs(after).size() == 2 &&
                        graph.Producer(after, 0) != gather;
  for (const auto& [stacks, leads] :
       {std::pair(may_stack, may_lead), {may_stack, false}, {false, may_lead}, {false, false}}) {
    std::vector<int> ops = {product, flatten, gather};
    Graph::Names inputs = stacks ? graph.inputs(before) : Graph::Names{factors[0]};
    if (stacks) ops.insert(ops.begin(), before);
    if (leads) {
      // The leading columns must outlive the fusion.
      if (std::ranges::contains(ops, graph.Producer(after, 0))) continue;
      ops.push_back(after);
      inputs.insert(inputs.begin(), graph.inputs(after)[0]);
    }
    inputs.insert(inputs.begin(), graph.inputs(gather)[1]);
    if (graph.Fuse(ops, {"DotInteraction",
                         inputs,
                         {graph.outputs(ops.back())[0]},
                         {{"largest", largest}, {"leads", int{leads}}, {"stacks", int{stacks}}}})) {
      return;
    }
  }
}

void FuseInteractions(Graph& graph) {
  for (int op = 0; op < graph.size(); ++op) {
    if (graph.Is(op, "BatchMatMul")) FuseInteraction(graph, op);
  }
}

const FusionRegistration kFusion(0, FuseInteractions);

}  // namespace
}  // namespace doppio
