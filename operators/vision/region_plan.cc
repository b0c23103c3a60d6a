// Turns a region's layers into steps, for inputs of given shapes.
//
// Concat, Split and ChannelShuffle become no steps. A value is a list of channels that lie in
// buffers, and those three only edit the list. The channels are gathered when a kernel needs them
// side by side, in the same pass as the maps and the activation that come first.

#include "doppio/operators/vision/region_plan.h"

#include <algorithm>

#include "doppio/core/registry.h"
#include "doppio/operators/vision/arena.h"
#include "doppio/operators/vision/pixel_kernels.h"
#include "doppio/operators/vision/winograd.h"

namespace doppio::vision {
namespace {

using Frame = RegionPlan::Frame;
using Kind = Region::Kind;
using Layer = Region::Layer;

struct Channel {
  int buffer;
  int64_t index;
  int64_t count;  // of that buffer's channels
};

struct Value {
  Dims shape;  // in the net's order
  std::vector<Channel> channels;
};

class Planner {
 public:
  Planner(const Region& region, PackedFilters& filters)
      : region_(region), filters_(filters), values_(region.num_values) {}

  RegionPlan Plan(std::vector<Dims> input_shapes) && {
    for (size_t i = 0; i < input_shapes.size(); ++i) Import(i, input_shapes[i]);
    plan_.input_shapes = std::move(input_shapes);
    plan_.output_shapes.resize(region_.outputs.size());
    for (const Layer& layer : region_.layers) {
      Lower(layer);
      for (size_t i = 0; i < region_.outputs.size(); ++i) {
        if (std::ranges::contains(layer.outputs, region_.outputs[i])) Export(i);
      }
    }
    plan_.arena_floats = arena_.Place();
    for (const auto& make : makers_) plan_.steps.push_back(make());
    return std::move(plan_);
  }

 private:
  int step() const { return makers_.size(); }
  int64_t ChannelsOf(const Dims& shape) const { return shape[region_.order.channel_axis()]; }

  void RequireListable(const Dims& shape) const {
    constexpr int64_t kMostChannels = 1 << 16;
    DOPPIO_ENFORCE(Product(shape) > 0 && ChannelsOf(shape) <= kMostChannels,
                   "an image is empty, or has too many channels to list");
  }

  // Adds a step that uses these buffers. `make` is called when they have their offsets.
  void AddStep(const std::vector<int>& buffers, std::function<RegionPlan::Step()> make) {
    for (const int buffer : buffers) arena_.Use(buffer, step());
    makers_.push_back(std::move(make));
  }

  // Adds a step that calls kernel(x, y).
  template <class Kernel>
  void AddKernel(int from, int to, const Kernel& kernel) {
    AddStep({from}, [=, this] {
      return [kernel, x = arena_.offset(from), y = arena_.offset(to)](const Frame& frame) {
        kernel(frame.arena + x, frame.arena + y);
      };
    });
  }

  // Makes `value` a new buffer, which the next step writes.
  int NewImage(Value& value, const Dims& shape) {
    RequireListable(shape);
    const int buffer = arena_.Add(Product(shape), step());
    value = {shape, {}};
    for (int64_t c = 0; c < ChannelsOf(shape); ++c)
      value.channels.push_back({buffer, c, ChannelsOf(shape)});
    return buffer;
  }

  // Runs the shape function of the layer's first operator.
  std::vector<Dims> OutputShapes(const Layer& layer, const std::vector<Dims>& shapes) const {
    std::vector<TensorType> types;
    std::vector<ShapeContext::Input> inputs;
    types.reserve(shapes.size());
    inputs.reserve(shapes.size());
    for (const Dims& shape : shapes)
      inputs.push_back({&types.emplace_back(DataType::kFloat, shape), nullptr, &layer.type});
    std::vector<ShapeContext::Output> outputs(layer.outputs.size());
    const Schema& schema = FindOperator(layer.type).schema;
    ShapeContext context(schema, layer.args, inputs, outputs);
    schema.shape_function()(context);
    std::vector<Dims> results(outputs.size());
    for (size_t i = 0; i < outputs.size(); ++i) results[i] = outputs[i].type.shape;
    return results;
  }

  // The rows of an example, as a matrix whose transpose has the channels last.
  int64_t RowsOf(const Dims& shape) const {
    return region_.order.channels_last ? 1 : ChannelsOf(shape);
  }

  void Import(int i, const Dims& shape) {
    const int to = NewImage(values_[region_.inputs[i]], shape);
    const int64_t rows = RowsOf(shape), size = Product(shape);
    AddStep({}, [=, this] {
      return [=, y = arena_.offset(to)](const Frame& frame) {
        const float* x = frame.io.input(i + 1).data<float>() + frame.example * size;
        Transpose(1, rows, size / rows, x, frame.arena + y);
      };
    });
  }

  void Export(int i) {
    Value& value = values_[region_.outputs[i]];
    const int from = Gather(value);
    const int64_t rows = RowsOf(value.shape), size = Product(value.shape);
    plan_.output_shapes[i] = value.shape;
    AddStep({from}, [=, this] {
      return [=, x = arena_.offset(from)](const Frame& frame) {
        float* y = frame.io.output(i).mutable_data<float>() + frame.example * size;
        Transpose(1, size / rows, rows, frame.arena + x, y);
      };
    });
  }

  // Returns a buffer that holds just the value, which from then on refers to it.
  int Gather(Value& value) {
    const int64_t count = std::ssize(value.channels);
    bool is_whole = count > 0 && value.channels[0].count == count;
    for (int64_t c = 0; is_whole && c < count; ++c) {
      is_whole =
          value.channels[c].buffer == value.channels[0].buffer && value.channels[c].index == c;
    }
    if (!is_whole) value = Map(value, {}, -1, {});
    return value.channels[0].buffer;
  }

  Value Map(const Value& x, const ChannelMap& map, int residual, Activation activation) {
    const int64_t channels = ChannelsOf(x.shape);
    DOPPIO_ENFORCE(map.Fits(channels), "the parameters are for other channels");
    Value y;
    const int to = NewImage(y, x.shape);
    std::vector<Assembly::Run> runs;
    std::vector<int> sources;
    std::vector<float> scale, shift;
    for (int64_t c = 0; c < channels; ++c) {
      const auto [buffer, index, count] = x.channels[c];
      if (c == 0 || buffer != sources.back() || index != runs.back().from + runs.back().count) {
        runs.push_back({index, count, c, 0});
        sources.push_back(buffer);
      }
      ++runs.back().count;
      if (map.size() == 0) continue;
      scale.push_back(static_cast<float>(map.Scale(c)));
      shift.push_back(static_cast<float>(map.Shift(c)));
    }
    if (residual >= 0) sources.push_back(residual);
    AddStep(sources, [=, this, pixels = Product(x.shape) / channels] {
      std::vector<Assembly::Run> placed = runs;
      for (size_t i = 0; i < placed.size(); ++i) placed[i].from += arena_.offset(sources[i]);
      const int64_t added = residual < 0 ? -1 : arena_.offset(residual), at = arena_.offset(to);
      return [=](const Frame& frame) {
        Assemble({pixels, channels, placed, frame.arena, scale.empty() ? nullptr : scale.data(),
                  shift.data(), added < 0 ? nullptr : frame.arena + added, activation},
                 frame.arena + at);
      };
    });
    return y;
  }

  // The buffer of a chain's residual, or -1.
  int Residual(const Layer& layer, const Dims& shape) {
    if (layer.inputs.size() == 1) return -1;
    Value& residual = values_[layer.inputs[1]];
    DOPPIO_ENFORCE(residual.shape == shape, "the residual has another shape");
    return Gather(residual);
  }

  Value Convolve(const Layer& layer, const ConstantConv& conv) {
    Value& x = values_[layer.inputs[0]];
    const Dims shape = OutputShapes(layer, {x.shape, conv.filter.shape()})[0];
    Window window = ConvWindow(layer.args, x.shape, conv.filter.shape(), conv.transposed);
    plan_.flops += window.Flops();
    Gather(x);
    const int residual = Residual(layer, shape);
    const Chain& chain = layer.chain;
    if (Winograd::Serves(window)) return CallWinograd(x, window, chain, residual);
    if (OneDnnConvolution::Pads(window)) return CallOneDnn(x, window, chain, residual, true);
    const Window padding = SplitOffPadding(window);
    if (!conv.transposed) return CallOneDnn(Pad(x, padding), window, chain, residual, true);
    const Value y = Pad(CallOneDnn(x, window, chain, -1, false), padding);
    return Map(y, {std::vector<double>(conv.filters, 1), chain.map.shift}, residual,
               chain.activation);
  }

  // `x` is gathered. Without `finishes`, the bias and the activation are left out.
  Value CallOneDnn(const Value& x, const Window& window, const Chain& chain, int residual,
                   bool finishes) {
    const Activation activation = finishes ? chain.activation : Activation{};
    const bool activates = OneDnnConvolution::Applies(activation);
    const OneDnnConvolution convolution(
        window, {finishes, residual >= 0, activates ? activation : Activation{}});
    Value y;
    const int from = x.channels[0].buffer, to = NewImage(y, window.OutputShape());
    const int scratch = arena_.Add(convolution.scratch_floats(), step());
    if (residual >= 0 && residual != from) arena_.MayInherit(to, residual);
    const Tensor filter = filters_.Get(chain, convolution, [&] { return FoldedFilter(chain); });
    const Tensor bias = FoldedBias(chain);
    const int64_t bytes = Product(y.shape) * sizeof(float);
    AddStep({from, residual < 0 ? from : residual}, [=, this] {
      const int64_t in = arena_.offset(from), out = arena_.offset(to),
                    work = arena_.offset(scratch);
      const int64_t added = residual < 0 ? out : arena_.offset(residual);
      return [=](const Frame& frame) {
        float* arena = frame.arena;
        if (added != out)
          CopyBytes(arena + out, Device::Cpu(), arena + added, Device::Cpu(), {bytes});
        convolution.Run(arena + in, filter.data<float>(), bias.data<float>(), arena + out,
                        arena + work);
      };
    });
    return activates ? y : Map(y, {}, -1, activation);
  }

  // `x` is gathered.
  Value CallWinograd(const Value& x, const Window& window, const Chain& chain, int residual) {
    const Winograd winograd(window);
    Value y;
    const int from = x.channels[0].buffer, to = NewImage(y, window.OutputShape());
    const Tensor filter = filters_.Get(chain, winograd.products(),
                                       [&] { return winograd.Transform(FoldedFilter(chain)); });
    const Tensor bias = FoldedBias(chain);
    AddStep({from, residual < 0 ? from : residual}, [=, this, activation = chain.activation] {
      const int64_t in = arena_.offset(from), out = arena_.offset(to);
      const int64_t added = residual < 0 ? -1 : arena_.offset(residual);
      return [=](const Frame& frame) {
        float* arena = frame.arena;
        winograd.Run(arena + in, filter.data<float>(),
                     {nullptr, bias.data<float>(), added < 0 ? nullptr : arena + added, activation},
                     arena + out);
      };
    });
    return y;
  }

  // `x` is gathered.
  Value Pad(const Value& x, Window padding) {
    Value y;
    const int to = NewImage(y, padding.OutputShape());
    padding.channels_last = true;
    AddKernel(x.channels[0].buffer, to, [padding](const float* in, float* out) {
      CPUContext context;
      Resample(context, padding, PadMap{}, in, out);
    });
    return y;
  }

  void Lower(const Layer& layer) {
    Value &x = values_[layer.inputs[0]], &y = values_[layer.outputs[0]];
    if (const Chain& chain = layer.chain; layer.kind == Kind::kChain) {
      y = chain.conv ? Convolve(layer, *chain.conv)
                     : Map(x, chain.map, Residual(layer, x.shape), chain.activation);
      return;
    }
    std::vector<Dims> shapes;
    shapes.reserve(layer.inputs.size());
    for (const int input : layer.inputs) shapes.push_back(values_[input].shape);
    shapes = OutputShapes(layer, shapes);
    if (layer.kind == Kind::kLrn) {
      const Lrn lrn(layer.args);
      DOPPIO_ENFORCE(OneDnnLrn::Takes(lrn), "oneDNN does not take this size");
      const OneDnnLrn kernel(PlainWindow(x.shape, region_.order.channels_last), lrn);
      const int from = Gather(x);
      AddKernel(from, NewImage(y, x.shape),
                [=](const float* in, float* out) { kernel.Run(in, out); });
    } else if (layer.kind == Kind::kMaxPool || layer.kind == Kind::kAveragePool) {
      const Window window = PoolWindow(layer.args, x.shape);
      const Pooling pooling = PoolingOf(layer.args, layer.kind == Kind::kMaxPool);
      const int from = Gather(x);
      AddKernel(from, NewImage(y, shapes[0]),
                [=](const float* in, float* out) { Pool(window, pooling, in, out); });
    } else {
      Rearrange(layer, shapes);
    }
  }

  // Deals the inputs' channels out to the outputs, in order unless the layer shuffles them.
  void Rearrange(const Layer& layer, const std::vector<Dims>& shapes) {
    std::vector<Channel> all;
    for (const int input : layer.inputs)
      all.insert(all.end(), values_[input].channels.begin(), values_[input].channels.end());
    const int64_t groups = layer.kind == Kind::kShuffle ? layer.args.Int("group") : 1;
    int64_t next = 0;
    for (size_t i = 0; i < shapes.size(); ++i) {
      Value& y = values_[layer.outputs[i]];
      RequireListable(shapes[i]);
      y.shape = shapes[i];
      for (int64_t c = 0; c < ChannelsOf(y.shape); ++c, ++next)
        y.channels.push_back(all[next % groups * (std::ssize(all) / groups) + next / groups]);
    }
  }

  const Region& region_;
  PackedFilters& filters_;
  std::vector<Value> values_;
  ArenaLayout arena_;
  std::vector<std::function<RegionPlan::Step()>> makers_;
  RegionPlan plan_;
};

}  // namespace

Tensor PackedFilters::Get(const Chain& chain, const OneDnnConvolution& convolution,
                          FunctionRef<Tensor()> plain) {
  for (auto [at, end] = packed_.equal_range(&chain); at != end; ++at) {
    if (at->second.first.PacksLike(convolution)) return at->second.second;
  }
  Tensor packed(DataType::kFloat, {convolution.packed_floats()});
  convolution.Pack(plain().data<float>(), packed.mutable_data<float>());
  packed_.emplace(&chain, std::pair(convolution, packed));
  return packed;
}

RegionPlan PlanRegion(const Region& region, std::vector<Dims> input_shapes,
                      PackedFilters& filters) {
  return Planner(region, filters).Plan(std::move(input_shapes));
}

}  // namespace doppio::vision
