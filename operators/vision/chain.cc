#include "doppio/operators/vision/chain.h"

#include <algorithm>

#include "doppio/operators/vision/channel_ops.h"

namespace doppio::vision {
namespace {

// Undefined unless the input is a constant of float32 with at least one element.
Tensor FloatConstant(const Graph& graph, int op, int input) {
  const Tensor* constant = graph.Constant(op, input);
  if (!constant || constant->dtype() != DataType::kFloat || constant->numel() == 0) return {};
  return constant->To(Device::Cpu()).Contiguous();
}

std::vector<double> Widened(const Tensor& tensor) {
  if (!tensor.defined()) return {};
  return {tensor.values<float>().begin(), tensor.values<float>().end()};
}

// Empty if `op` is neither a SpatialBN nor an AffineChannel with constant parameters.
ChannelMap MatchNormalization(const Graph& graph, int op, ImageOrder order) {
  const bool has_moments = graph.Is(op, "SpatialBN");
  if (!has_moments && !graph.Is(op, "AffineChannel")) return {};
  const Arguments args = graph.args(op);
  std::vector<double> values[4];
  for (int i = 0; i < (has_moments ? 4 : 2); ++i) {
    values[i] = Widened(FloatConstant(graph, op, i + 1));
    if (values[i].size() != values[0].size()) return {};
  }
  auto& [scale, bias, mean, variance] = values;
  // One value would be taken for all channels', which these two refuse.
  if (scale.size() == 1 || IsChannelsLast(args) != order.channels_last) return {};
  if (has_moments) {
    const float epsilon = args.Float("epsilon");
    if (graph.outputs(op).size() > 1 || !(epsilon >= 0)) return {};
    for (size_t c = 0; c < scale.size(); ++c) {
      scale[c] *= InverseDeviation(variance[c], epsilon);
      bias[c] -= mean[c] * scale[c];
    }
  }
  return {scale, bias};
}

// Empty unless `op` is a Mul or an Add whose second input is a constant along the channels.
ChannelMap MatchArithmetic(const Graph& graph, int op, ImageOrder order) {
  const bool multiplies = graph.Is(op, "Mul");
  if (!multiplies && !graph.Is(op, "Add")) return {};
  const Tensor constant = FloatConstant(graph, op, 1);
  const Arguments args = graph.args(op);
  const int64_t room = order.rank - constant.rank();
  const int64_t first_axis = args.Int("axis") == -1 ? room : args.Int("axis");
  if (!constant.defined() || args.Has("axis_str") || first_axis < 0 || first_axis > room) return {};
  for (int i = 0; i < constant.rank(); ++i) {
    if (constant.size(i) != 1 && first_axis + i != order.channel_axis()) return {};
  }
  const std::vector<double> values = Widened(constant), neutral(values.size(), multiplies ? 0 : 1);
  return multiplies ? ChannelMap{values, neutral} : ChannelMap{neutral, values};
}

ChannelMap MatchMap(const Graph& graph, int op, ImageOrder order) {
  ChannelMap map = MatchNormalization(graph, op, order);
  if (map.size() == 0) map = MatchArithmetic(graph, op, order);
  // Folded, an infinite factor would meet zeros and make NaN where there was none.
  const auto is_finite = [](double value) { return std::isfinite(static_cast<float>(value)); };
  return std::ranges::all_of(map.scale, is_finite) ? map : ChannelMap{};
}

bool IsSumOfImages(const Graph& graph, int op) {
  const bool is_add = graph.Is(op, "Add") && !graph.args(op).Bool("broadcast");
  if (!is_add && !graph.Is(op, "Sum")) return false;
  const Graph::Names inputs = graph.inputs(op);
  return inputs.size() == 2 && inputs[0] != inputs[1] && !graph.Constant(op, 0) &&
         !graph.Constant(op, 1);
}

std::optional<Activation> MatchActivation(const Graph& graph, int op) {
  if (graph.Is(op, "Relu")) return kRelu;
  if (graph.Is(op, "LeakyRelu")) return Activation{.slope = graph.args(op).Float("alpha")};
  if (!graph.Is(op, "Clip")) return {};
  const Arguments args = graph.args(op);
  Activation clip;
  if (!args.Floats("min").empty()) clip.low = args.Float("min");
  if (!args.Floats("max").empty()) clip.high = args.Float("max");
  return clip.low <= clip.high ? std::optional(clip) : std::nullopt;
}

struct ScaleFilter {
  float operator()(int64_t i, int64_t first, int64_t second) const {
    const int64_t filter = transposed ? first / inputs_in_group * filters_in_group + second : first;
    return static_cast<float>(values[i] * scale[filter]);
  }

  const float* values;
  const double* scale;
  bool transposed;
  int64_t inputs_in_group;
  int64_t filters_in_group;
};

}  // namespace

std::optional<ConstantConv> MatchConv(const Graph& graph, int op) {
  const bool transposed = graph.Is(op, "ConvTranspose");
  if (!transposed && !graph.Is(op, "Conv")) return {};
  const Arguments args = graph.args(op);
  const Tensor filter = FloatConstant(graph, op, 1);
  const int64_t groups = args.Int("group");
  if (filter.rank() < 3 || filter.rank() > 2 + kMaxAxes || groups < 1 || filter.size(0) % groups)
    return {};
  const ImageOrder order = {filter.rank(), IsChannelsLast(args)};
  const int64_t filters = transposed ? filter.size(order.channel_axis()) * groups : filter.size(0);
  const bool has_bias = graph.inputs(op).size() > 2;
  const Tensor bias = has_bias ? FloatConstant(graph, op, 2) : Tensor();
  if (has_bias && bias.shape() != Dims{filters}) return {};
  return ConstantConv{order, transposed, groups, filters, filter, bias};
}

bool ChannelMap::Append(const ChannelMap& next) {
  if (next.size() == 0 || (size() > 1 && !next.Fits(size()))) return false;
  ChannelMap both;
  for (int64_t c = 0; c < std::max(size(), next.size()); ++c) {
    both.scale.push_back(Scale(c) * next.Scale(c));
    both.shift.push_back(Shift(c) * next.Scale(c) + next.Shift(c));
  }
  *this = std::move(both);
  return true;
}

Chain MatchChain(const Graph& graph, int op, ImageOrder order, FunctionRef<bool(int)> may_take) {
  Chain chain;
  const auto take = [&] {
    chain.ops.push_back(op);
    op = graph.SoleReader(op);
    if (op >= 0 && !may_take(op)) op = -1;
  };
  if (auto conv = MatchConv(graph, op); conv && conv->order == order) {
    chain.map = {std::vector<double>(conv->filters, 1), Widened(conv->bias)};
    chain.conv = std::move(conv);
    take();
  }
  while (op >= 0) {
    const ChannelMap map = MatchMap(graph, op, order);
    if ((chain.conv && !map.Fits(chain.conv->filters)) || !chain.map.Append(map)) break;
    take();
  }
  if (IsSumOfImages(graph, op)) {
    const bool is_second = !chain.ops.empty() && graph.Producer(op, 1) == chain.ops.back();
    chain.residual = {op, is_second ? 0 : 1};
    take();
  }
  if (const std::optional<Activation> activation = MatchActivation(graph, op)) {
    chain.activation = *activation;
    take();
  }
  return chain;
}

Tensor FoldedFilter(const Chain& chain) {
  // NOLINTNEXTLINE(bugprone-unchecked-optional-access): only such chains are folded
  const ConstantConv& conv = chain.conv.value();
  if (std::ranges::count(chain.map.scale, 1) == chain.map.size()) return conv.filter;
  Tensor folded(DataType::kFloat, conv.filter.shape());
  CPUContext context;
  // A convolution's filters each have one factor, and so can be one row.
  const Channels rows = conv.transposed
                            ? Channels(folded.shape(), conv.order.channels_last)
                            : Channels({conv.filters, folded.numel() / conv.filters}, true);
  MapChannels(context, rows,
              ScaleFilter{conv.filter.data<float>(), chain.map.scale.data(), conv.transposed,
                          folded.size(0) / conv.groups, conv.filters / conv.groups},
              folded.mutable_data<float>());
  return folded;
}

Tensor FoldedBias(const Chain& chain) {
  // NOLINTNEXTLINE(bugprone-unchecked-optional-access): only such chains are folded
  Tensor bias(DataType::kFloat, {chain.conv.value().filters});
  for (int64_t c = 0; c < bias.numel(); ++c)
    bias.mutable_data<float>()[c] = static_cast<float>(chain.map.Shift(c));
  return bias;
}

}  // namespace doppio::vision
