#include "doppio/operators/pooled/order.h"

#include <algorithm>

#include "doppio/core/registry.h"

namespace doppio {
namespace {

void FindRunsOf(const auto& offsets, const auto& permute, std::vector<ColumnRun>& runs) {
  runs.clear();
  for (int64_t i = 0; i < static_cast<int64_t>(permute.size()); ++i) {
    const int64_t from = offsets[permute[i]], to = offsets[permute[i] + 1];
    if (!runs.empty() && runs.back().from + runs.back().size == from) {
      runs.back().size += to - from;
    } else if (to > from) {
      runs.push_back({from, to - from});
    }
  }
}

// Fails where PermutePooledEmbs would, on an input of this width.
void CheckOrder(const Arguments& args, int64_t width, const std::vector<Tensor>& lists) {
  const Schema& schema = FindOperator("PermutePooledEmbs").schema;
  const TensorType pooled = {DataType::kFloat, {0, width}};
  const std::string name;
  std::vector<ShapeContext::Input> inputs = {{&pooled, nullptr, &name}};
  for (const Tensor& list : lists) inputs.push_back({&list.type(), &list, &name});
  ShapeContext::Output output;
  ShapeContext shapes(schema, args, inputs, {&output, 1});
  schema.shape_function()(shapes);
}

}  // namespace

FeatureOrder::FeatureOrder(const Arguments& args) : offsets_{0}, permute_(args.Ints("permute")) {
  // Unsigned, because the widths are not checked yet.
  for (const uint64_t dim : args.Ints("dims")) offsets_.push_back(offsets_.back() + dim);
}

void FeatureOrder::FindRuns(std::vector<ColumnRun>& runs) const {
  FindRunsOf(offsets_, permute_, runs);
}

void FeatureOrder::FindRuns(const Tensor& offsets, const Tensor& permute,
                            std::vector<ColumnRun>& runs) {
  FindRunsOf(IntView(offsets), IntView(permute), runs);
}

void CutRuns(std::span<const ColumnRun> runs, std::span<const int64_t> begins, int first_part,
             std::vector<Stretch>& stretches) {
  int64_t to = 0;
  for (auto [from, left] : runs) {
    for (int part = std::ranges::upper_bound(begins, from) - begins.begin() - 1; left > 0; ++part) {
      const int64_t size = std::min(left, begins[part + 1] - from);
      if (size > 0) stretches.push_back({first_part + part, from - begins[part], size, to});
      from += size;
      to += size;
      left -= size;
    }
  }
}

Joining JoiningOf(const Graph& graph, int op) {
  if (graph.Is(op, "MergePooledEmbeddings")) {
    const int64_t axis = graph.args(op).Int("cat_dim");
    return axis == 1 || axis == -1 ? Joining::kColumns : Joining::kNone;
  }
  if (!graph.Is(op, "Concat")) return Joining::kNone;
  const Arguments args = graph.args(op);
  const bool stacks = args.Bool("add_axis");
  const bool on_axis_1 = args.Has("axis") ? !args.Has("order") && (args.Int("axis") == 1 ||
                                                                   args.Int("axis") == -1 - stacks)
                                          : !stacks && args.String("order") == "NCHW";
  return !on_axis_1 ? Joining::kNone : stacks ? Joining::kStack : Joining::kColumns;
}

bool PermutesJoined(const Graph& graph, int join, int op) {
  if (!graph.Is(op, "PermutePooledEmbs") && !graph.Is(op, "PermutePooledEmbsSplit")) return false;
  for (int i = 0, count = graph.inputs(op).size(); i < count; ++i) {
    if ((graph.Producer(op, i) == join) != (i == 0)) return false;
  }
  return JoiningOf(graph, join) == Joining::kColumns && graph.SoleReader(join) == op &&
         graph.device(join) == graph.device(op);
}

std::optional<std::vector<ColumnRun>> ConstantRuns(const Graph& graph, int op) {
  const Arguments args = graph.args(op);
  if (args.Bool("allow_duplicates")) return {};
  std::vector<Tensor> lists;
  for (int i = 1, count = graph.inputs(op).size(); i < count; ++i) {
    const Tensor* list = graph.Constant(op, i);
    if (!list || list->numel() == 0) return {};
    lists.push_back(list->To(Device::Cpu()).Contiguous());
  }
  const FeatureOrder order(args);
  try {
    CheckOrder(args, lists.empty() ? order.width() : IntView(lists[0])[lists[0].numel() - 1],
               lists);
  } catch (const Error&) {
    return {};  // the operator stays, to say so itself
  }
  std::vector<ColumnRun> runs;
  lists.empty() ? order.FindRuns(runs) : FeatureOrder::FindRuns(lists[0], lists[1], runs);
  return runs;
}

}  // namespace doppio
