// Fuses FC with the Relu that follows it, and on the CPU whole chains of them whose float weights
// are constant, and so can be packed once.
//
// With many rows, each thread carries a tile of them through all layers, so the activations stay in
// its cache and no thread waits for another. With few, threads split each layer's columns, and so
// each keeps its own part of the weights in its cache. Either way each sum has the same order.

#include <algorithm>
#include <map>
#include <utility>

#include "doppio/core/graph.h"
#include "doppio/core/registry.h"
#include "doppio/operators/dense/panels.h"
#include "doppio/operators/dense/skipping_kernel.h"
#include "doppio/operators/dense/tasks.h"
#include "doppio/utils/text.h"

namespace doppio {
namespace {

// Deeper sums are left to FC, which adds them up in parts.
constexpr int64_t kMaxDepth = 1 << 13;
constexpr int64_t kDepthStep = 1024;
constexpr int64_t kTile = 16 * kTileRows;
// The panels that the rows of a tile pass over before the next ones are read.
constexpr int64_t kBlockBytes = 96 << 10;

int64_t Lanes() { return GemmKernelsFor<float>(DataType::kFloat).lanes; }

// How a weight is laid out, and the kernel that reads it.
enum class Layout : int64_t {
  kDots,    // as it came: [columns, depth]
  kPanels,  // [panels, depth, two vectors]
  kRows,    // [1, depth, padded columns], for an input that a Relu has left half zero
};

Layout ChooseLayout(const Tensor& weight, bool follows_relu) {
  const int64_t columns = weight.size(0), depth = weight.size(1);
  // Panels would waste the lanes that few columns do not fill.
  if (columns < Lanes() && depth >= Lanes()) return Layout::kDots;
  const bool skips = follows_relu && SuitsSkipping(columns, depth) &&
                     AllFinite(weight.data<float>(), depth, columns, depth);
  return skips ? Layout::kRows : Layout::kPanels;
}

Tensor Pack(const Tensor& weight, Layout layout) {
  if (layout == Layout::kDots) return weight;
  const int64_t columns = weight.size(0), depth = weight.size(1);
  const int64_t width = layout == Layout::kRows ? OddLines<float>(columns) : 2 * Lanes();
  Tensor panels(DataType::kFloat, {CeilDiv(columns, width), depth, width});
  PackPanels(GemmFactor::Rows(weight.raw_data(), depth).Transposed(), DataType::kFloat,
             BlockCopiesFor(DataType::kFloat), depth, columns, width, panels.mutable_data<float>());
  return panels;
}

class PackedLayersOp final : public Operator<CPUContext> {
 public:
  explicit PackedLayersOp(const Arguments& args)
      : rectifies_(args.Ints("rectifies")), layouts_(args.Ints("layouts")) {}

  void Plan(const Operands& io, CPUContext&) override {
    layers_.clear();
    pitch_ = 0;
    products_ = 0;
    for (int i = 1; i < io.num_inputs(); i += 2) {
      const int64_t depth = io.input(i).size(1), columns = io.input(i + 1).numel();
      layers_.push_back({&io.input(i), &io.input(i + 1), depth, columns,
                         static_cast<Layout>(layouts_[i / 2]), rectifies_[i / 2] != 0});
      if (i + 2 < io.num_inputs()) pitch_ = std::max(pitch_, OddLines<float>(columns));
      products_ += depth * columns;
    }
  }

  void Run(const Operands& io, CPUContext&) override {
    const int64_t rows = io.input(0).size(0);
    const float* in = io.input(0).data<float>();
    float* out = io.output(0).mutable_data<float>();
    const int workers = WorkersFor(CyclesFor(rows, products_));
    if (rows == 0) return;
    if (workers > 1 && rows < 4 * kTileRows * workers) {
      return Carry(in, out, rows, few_rows_.Reserve<float>(Device::Cpu(), 2 * rows * pitch_), true);
    }
    const int64_t strips = CeilDiv(rows, kTileRows);
    const int64_t tiles = std::min(strips, RoundUp(CeilDiv(rows, kTile), workers));
    const int64_t most_rows = std::min(rows, CeilDiv(strips, tiles) * kTileRows);
    ForEachTask(tiles, workers > 1, 2 * most_rows * pitch_ * sizeof(float),
                [&](int64_t tile, void* buffer) {
                  const int64_t first = strips * tile / tiles * kTileRows,
                                last = std::min(rows, strips * (tile + 1) / tiles * kTileRows);
                  Carry(in + first * layers_.front().depth, out + first * layers_.back().columns,
                        last - first, static_cast<float*>(buffer), false);
                });
  }

  double Flops(const Operands& io) const override { return 2.0 * io.input(0).size(0) * products_; }

 private:
  struct Layer {
    const Tensor* weight;
    const Tensor* bias;
    int64_t depth;
    int64_t columns;
    Layout layout;
    bool rectifies;
  };

  // Few rows wait for the weights, not for arithmetic.
  double CyclesFor(int64_t rows, int64_t products) const {
    return 0.5 * std::max<int64_t>(rows, 4) * products / kernels_.lanes;
  }

  // Takes rows through all layers. `buffer` holds two sets of activations.
  void Carry(const float* in, float* out, int64_t rows, float* buffer, bool splits_columns) const {
    int64_t in_pitch = layers_.front().depth;
    for (size_t i = 0; i < layers_.size(); ++i) {
      const Layer& layer = layers_[i];
      const bool is_last = i + 1 == layers_.size();
      const bool dots = layer.layout == Layout::kDots;
      const GemmBlock<float> block = {
          .rows = rows,
          .columns = layer.columns,
          .depth = layer.depth,
          .left = in,
          .left_row_stride = in_pitch,
          .left_depth_stride = 1,
          .right = layer.weight->raw_data(),
          .right_depth_stride = dots ? 1 : layer.weight->size(2),
          .right_column_stride = layer.layout == Layout::kRows ? 1 : layer.depth,
          .addend = layer.bias->data<float>(),
          .addend_stride = 0,
          .out = is_last ? out : buffer + i % 2 * rows * pitch_,
          .out_stride = is_last ? layer.columns : pitch_,
          .rectify = layer.rectifies};
      const int workers =
          splits_columns ? WorkersFor(CyclesFor(rows, layer.depth * layer.columns)) : 1;
      if (dots) {
        kernels_.dots(block);
      } else if (layer.layout == Layout::kRows) {
        MultiplyRows(block, workers);
      } else {
        MultiplyPanels(block, workers);
      }
      in = block.out;
      in_pitch = block.out_stride;
    }
  }

  void MultiplyRows(const GemmBlock<float>& block, int workers) const {
    // Narrow parts would have too few sums, so there are no more than workers.
    const int64_t unit = std::max<int64_t>(kernels_.lanes, 16),
                  units = CeilDiv(block.columns, unit);
    const int64_t parts = std::clamp<int64_t>(units / 4, 1, workers);
    ParallelFor(parts, 1, [&](int64_t first, int64_t last) {
      const int64_t end = std::min(units * last / parts * unit, block.columns);
      MultiplySkippingZeros(block.Columns(units * first / parts * unit, end), true);
    });
  }

  void MultiplyPanels(const GemmBlock<float>& block, int workers) const {
    const int64_t group = (block.rows <= 2 ? 8 : 2) * kernels_.lanes;
    const int64_t groups = CeilDiv(block.columns, group);
    const int64_t step = std::max<int64_t>(1, kBlockBytes / (block.depth * group * 4));
    ParallelFor(groups, workers > 1 ? 1 : groups, [&](int64_t first, int64_t last) {
      for (; first < last; first += step) {
        const int64_t end = std::min(std::min(first + step, last) * group, block.columns);
        GemmBlock<float> part = block.Columns(first * group, end);
        for (int64_t rest = block.depth; rest > 0; rest -= part.depth) {
          part.depth = std::min(kDepthStep, rest);
          part.rectify = block.rectify && part.depth == rest;
          kernels_.panels(part);
          part.left += part.depth;
          part.right = static_cast<const float*>(part.right) + part.depth * part.right_depth_stride;
          part.addend = part.out;
          part.addend_stride = part.out_stride;
        }
      }
    });
  }

  std::span<const int64_t> rectifies_;
  std::span<const int64_t> layouts_;
  GemmKernels<float> kernels_ = GemmKernelsFor<float>(DataType::kFloat);
  std::vector<Layer> layers_;
  int64_t pitch_ = 0;
  int64_t products_ = 0;
  Scratch few_rows_;
};

// The first FC's errors, in its words. The others were checked when they were fused.
void PackedLayersShapes(ShapeContext& c) {
  const auto weight = [&] { return "weight " + Quote(c.args().String("weight")); };
  c.RequireType(0, FloatTypes{});
  DOPPIO_ENFORCE(c.dtype(0) == DataType::kFloat, "{} is float32, but {} is {}", weight(), c.name(0),
                 c.dtype(0));
  CanonicalAxis(1, c.rank(0));
  const int64_t depth = Product(c.shape(0), 1, c.rank(0));
  DOPPIO_ENFORCE(depth == c.shape(1)[1], "{} is [{}, {}], but {} is {} and needs [N, {}]", weight(),
                 c.numel(2), c.shape(1)[1], c.name(0), c.shape(0), depth);
  c.SetOutput(0, DataType::kFloat, {c.shape(0)[0], c.numel(c.num_inputs() - 1)});
}

bool IsPackable(const Graph& graph, int op) {
  if (!graph.Is(op, "FC") || !graph.device(op).is_cpu()) return false;
  const Tensor *weight = graph.Constant(op, 1), *bias = graph.Constant(op, 2);
  const Arguments args = graph.args(op);
  return weight && bias && args.Int("axis") == 1 && args.Int("axis_w") == 1 &&
         weight->dtype() == DataType::kFloat && weight->rank() == 2 && weight->numel() > 0 &&
         weight->size(1) <= kMaxDepth &&
         bias->type() == TensorType{DataType::kFloat, {weight->size(0)}};
}

void FuseChains(Graph& graph) {
  std::map<std::pair<std::string, Layout>, std::string> packed;  // a shared weight is packed once
  for (int first = 0; first < graph.size(); ++first) {
    std::vector<int> ops;
    Graph::Fused fused = {.type = "PackedLayers", .may_decline = false};
    ArgValue rectifies, layouts;
    int64_t columns = -1;
    for (int op = first; IsPackable(graph, op); op = graph.SoleReader(ops.back())) {
      const Tensor weight = graph.Constant(op, 1)->To(Device::Cpu()).Contiguous();
      const Graph::Names inputs = graph.inputs(op);
      if (ops.empty()) {
        fused.inputs = {inputs[0]};
        fused.args = {{"weight", ArgValue{{}, {}, {inputs[1]}}}};
      } else if (weight.size(1) != columns) {
        break;
      }
      columns = weight.size(0);
      const Layout layout = ChooseLayout(weight, graph.Is(graph.Producer(op, 0), "Relu"));
      std::string& name = packed[{inputs[1], layout}];
      if (name.empty()) name = graph.AddConstant(inputs[1] + "_packed", Pack(weight, layout));
      fused.inputs.insert(fused.inputs.end(), {name, inputs[2]});
      layouts.ints.push_back(std::to_underlying(layout));
      ops.push_back(op);
      const int reader = graph.SoleReader(op);
      rectifies.ints.push_back(graph.Is(reader, "Relu"));
      if (rectifies.ints.back()) ops.push_back(reader);
    }
    if (ops.empty()) continue;
    fused.outputs = graph.outputs(ops.back());
    fused.args.emplace_back("rectifies", rectifies);
    fused.args.emplace_back("layouts", layouts);
    // Trying each shorter tail of a chain that cannot be fused would take quadratic time.
    if (!graph.Fuse(ops, fused)) first = ops.back();
  }
}

void FuseLayers(Graph& graph) {
  FuseChains(graph);
  for (int op = 0; op < graph.size(); ++op) {
    for (const std::string type : {"FC", "FCTransposed"}) {
      if (!graph.Is(op, type) || !graph.Is(graph.SoleReader(op), "Relu")) continue;
      const int relu = graph.SoleReader(op);
      const Arguments args = graph.args(op);
      graph.Fuse({op, relu}, {.type = type + "Relu",
                              .inputs = graph.inputs(op),
                              .outputs = graph.outputs(relu),
                              .args = {{"axis", args.Int("axis")}, {"axis_w", args.Int("axis_w")}},
                              .may_decline = false});
    }
  }
}

const FusionRegistration kFusion(0, FuseLayers);

const Registration kRegistration([](Registry& registry) {
  registry.Define<PackedLayersOp>("PackedLayers")
      .Input("input", "")
      .Input("weight", "As Pack leaves it.")
      .Input("bias", "")
      .RepeatInputs(2)
      .Output("output", "")
      .RequiredArg("weight", ArgType::kString, "The first weight's own name.")
      .RequiredArg("rectifies", ArgType::kInts, "Whether a Relu follows each layer.")
      .RequiredArg("layouts", ArgType::kInts, "Each weight's Layout.")
      .Internal()
      .Shapes(PackedLayersShapes);
});

}  // namespace
}  // namespace doppio
