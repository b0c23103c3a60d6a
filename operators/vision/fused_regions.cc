// Finds the regions of a net, and replaces each by one operator.

#include <algorithm>
#include <map>
#include <set>

#include "doppio/operators/vision/region.h"

namespace doppio::vision {
namespace {

using Kind = Region::Kind;

bool HasOrder(const Graph& graph, int op, ImageOrder order) {
  return IsChannelsLast(graph.args(op)) == order.channels_last;
}

bool CutsChannels(const Graph& graph, int op, ImageOrder order) {
  const Arguments args = graph.args(op);
  const int64_t axis = args.Has("axis") ? args.Int("axis") : IsChannelsLast(args) ? 3 : 1;
  return !args.Bool("add_axis") && (axis < 0 ? axis + order.rank : axis) == order.channel_axis();
}

// What `op` would be in a region, and its type. A region gives only first outputs, but for Split.
std::optional<std::pair<Kind, const char*>> Classify(const Graph& graph, int op, ImageOrder order) {
  if (graph.Is(op, "Split") && graph.inputs(op).size() == 1 && CutsChannels(graph, op, order))
    return {{Kind::kSplit, "Split"}};
  if (graph.outputs(op).size() > 1 && graph.LastReader(op, 1) >= 0) return {};
  for (const auto& [kind, type] :
       {std::pair(Kind::kMaxPool, "MaxPool"), std::pair(Kind::kAveragePool, "AveragePool"),
        std::pair(Kind::kLrn, "LRN"), std::pair(Kind::kShuffle, "ChannelShuffle")}) {
    if (graph.Is(op, type) && HasOrder(graph, op, order)) return {{kind, type}};
  }
  if (graph.Is(op, "Concat") && CutsChannels(graph, op, order)) return {{Kind::kConcat, "Concat"}};
  if (graph.Is(op, "Dropout") && graph.args(op).Bool("is_test"))
    return {{Kind::kDropout, "Dropout"}};
  if (MatchChain(graph, op, order, [](int) { return false; }).ops.empty()) return {};
  return {{Kind::kChain, graph.Is(op, "ConvTranspose") ? "ConvTranspose" : "Conv"}};
}

// The end of the operators that can follow the convolution `first` in its region. Each must read
// an image that the region has, or nothing would say that it works on images.
int FindEnd(const Graph& graph, int first, ImageOrder order) {
  std::set<std::string> images = {graph.inputs(first)[0]};
  int op = first;
  for (; op < graph.size() && graph.device(op).is_cpu() && Classify(graph, op, order); ++op) {
    const auto is_image = [&](const std::string& name) { return images.contains(name); };
    if (std::ranges::none_of(graph.inputs(op), is_image)) break;
    for (const std::string& name : graph.outputs(op)) images.insert(name);
  }
  return op;
}

class RegionBuilder {
 public:
  RegionBuilder(Graph& graph, int first, int end, ImageOrder order)
      : graph_(graph), first_(first), end_(end), region_{order} {}

  bool Fuse() && {
    std::vector<int> ops;
    for (int op = first_; op < end_; ++op) {
      ops.push_back(op);
      if (!chained_.contains(op)) AddLayer(op);
    }
    for (auto& [op, layer] : layers_) region_.layers.push_back(std::move(layer));
    // The operators need their weights if it declines.
    std::set<std::string> named(fused_.inputs.begin(), fused_.inputs.end());
    for (const int op : ops) {
      const Graph::Names inputs = graph_.inputs(op);
      for (size_t i = 0; i < inputs.size(); ++i) {
        if (graph_.Constant(op, i) && named.insert(inputs[i]).second)
          fused_.inputs.push_back(inputs[i]);
      }
    }
    if (fused_.outputs.empty()) return false;
    fused_.inputs.insert(fused_.inputs.begin(),
                         graph_.AddConstant("region", MakeRegionHandle(std::move(region_))));
    return graph_.Fuse(ops, fused_);
  }

 private:
  // The number of the value that `writer`, or the world before the region, left in a blob.
  int Value(int writer, const std::string& name) {
    const bool is_input = writer < first_;
    const auto [at, is_new] = values_.try_emplace({is_input ? -1 : writer, name}, values_.size());
    if (is_new && is_input) {
      region_.inputs.push_back(at->second);
      fused_.inputs.push_back(name);
    }
    region_.num_values = values_.size();
    return at->second;
  }

  int Read(int op, int input) {
    return Value(graph_.Producer(op, input), graph_.inputs(op)[input]);
  }

  void AddLayer(int op) {
    // NOLINTNEXTLINE(bugprone-unchecked-optional-access): or it would not be in the region
    const auto [kind, type] = Classify(graph_, op, region_.order).value();
    Region::Layer layer = {kind, type, graph_.args(op)};
    const int inputs = kind == Kind::kConcat ? graph_.inputs(op).size() : 1;
    for (int i = 0; i < inputs; ++i) layer.inputs.push_back(Read(op, i));
    if (kind == Kind::kChain) {
      layer.chain = MatchChain(graph_, op, region_.order,
                               [&](int next) { return next < end_ && !chained_.contains(next); });
      chained_.insert(layer.chain.ops.begin(), layer.chain.ops.end());
      if (const auto [sum, input] = layer.chain.residual; sum >= 0)
        layer.inputs.push_back(Read(sum, input));
      op = layer.chain.ops.back();
    }
    const Graph::Names outputs = graph_.outputs(op);
    for (size_t i = 0; i < (kind == Kind::kSplit ? outputs.size() : 1); ++i) {
      layer.outputs.push_back(Value(op, outputs[i]));
      if (graph_.LastReader(op, i) < end_) continue;
      region_.outputs.push_back(layer.outputs.back());
      fused_.outputs.push_back(outputs[i]);
    }
    layers_.emplace(op, std::move(layer));
  }

  Graph& graph_;
  int first_;
  int end_;
  Region region_;
  Graph::Fused fused_ = {.type = "ImageRegion"};
  std::map<std::pair<int, std::string>, int> values_;
  std::set<int> chained_;
  // By last operator: a chain's residual may be written after its first.
  std::map<int, Region::Layer> layers_;
};

void FuseRegions(Graph& graph) {
  for (int first = 0; first < graph.size(); ++first) {
    if (!graph.device(first).is_cpu()) continue;
    const std::optional<ConstantConv> conv = MatchConv(graph, first);
    if (!conv) continue;
    // A net that reuses the names of its blobs can forbid one end and allow another.
    int end = FindEnd(graph, first, conv->order);
    while (end > first && !RegionBuilder(graph, first, end, conv->order).Fuse()) --end;
    first = std::max(first, end - 1);
  }
}

const FusionRegistration kFusion(0, FuseRegions);

}  // namespace
}  // namespace doppio::vision
