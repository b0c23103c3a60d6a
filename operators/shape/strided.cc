#include "doppio/operators/shape/strided.h"

#include <algorithm>

#include "doppio/core/cpu/copy.h"
#include "doppio/core/registry.h"
#include "doppio/operators/shape/makers.h"
#include "doppio/utils/text.h"

namespace doppio {
namespace {

Layout Transposed(const Arguments& args, const Dims& shape) {
  const Dims axes = ToDims(args.Ints("axes"), "axes");
  const Dims strides = ContiguousStrides(shape);
  const int rank = shape.size();
  Layout view;
  uint32_t seen = 0;
  for (int d = 0; d < rank && (axes.empty() || axes.size() == rank); ++d) {
    const int axis = axes.empty() ? rank - 1 - d : CanonicalAxis(axes[d], rank);
    seen |= 1U << axis;
    view.shape.push_back(shape[axis]);
    view.strides.push_back(strides[axis]);
  }
  DOPPIO_ENFORCE(seen + 1 == 1U << rank && axes.size() <= rank,
                 "axes {} must name each dimension of the input, which is {}, once", axes, shape);
  return view;
}

Layout Sliced(const Dims& shape, const Dims& starts, const Dims& ends) {
  DOPPIO_ENFORCE(starts.size() == ends.size() && starts.size() <= shape.size(),
                 "starts {} and ends {} must be as long, and no longer than the input's shape {}",
                 starts, ends, shape);
  Layout view = Layout::Contiguous(shape);
  for (int d = 0; d < starts.size(); ++d) {
    if (shape[d] == 0) continue;
    const auto position = [&](int64_t i) {
      return i < 0 ? shape[d] + 1 + i : std::min(i, shape[d]);
    };
    const int64_t begin = position(starts[d]);
    const int64_t end = position(ends[d]);
    DOPPIO_ENFORCE(0 <= begin && begin <= end,
                   "start {} and end {} are no range in dimension {} of the input, which is {}",
                   starts[d], ends[d], d, shape);
    view.shape[d] = end - begin;
    view.offset += begin * view.strides[d];
  }
  return view;
}

Layout SlicedByArguments(const Arguments& args, const Dims& shape) {
  return Sliced(shape, ToDims(args.Ints("starts"), "starts"), ToDims(args.Ints("ends"), "ends"));
}

// Whether the bounds are inputs 1 and 2. The operator has `others` inputs besides them.
bool CheckSliceBounds(const ShapeContext& shapes, int others) {
  const bool in_inputs = shapes.num_inputs() > others;
  const Arguments& args = shapes.args();
  DOPPIO_ENFORCE(
      in_inputs ? shapes.num_inputs() == others + 2 : args.Has("starts") && args.Has("ends"),
      "starts and ends must both be given, as arguments or as inputs");
  if (in_inputs) {
    RequireList(shapes, 1);
    RequireList(shapes, 2);
  }
  return in_inputs;
}

void SliceShapes(ShapeContext& shapes) {
  const Layout view = CheckSliceBounds(shapes, 1)
                          ? Sliced(shapes.shape(0), ToDims(shapes.values(1), "starts"),
                                   ToDims(shapes.values(2), "ends"))
                          : SlicedByArguments(shapes.args(), shapes.shape(0));
  shapes.SetOutput(0, shapes.dtype(0), view.shape);
}

void SliceGradientShapes(ShapeContext& shapes) {
  if (!CheckSliceBounds(shapes, 2)) {
    shapes.RequireShape(1, SlicedByArguments(shapes.args(), shapes.shape(0)).shape, 0);
  }
  shapes.SetOutput(0, shapes.dtype(shapes.num_inputs() - 1), shapes.shape(0));
}

struct Tiling {
  int64_t tiles;
  int axis;
};

Tiling TilingOf(const ShapeContext& shapes) {
  const Arguments& args = shapes.args();
  const int64_t tiles = shapes.num_inputs() > 1 ? OneInt(shapes, 1) : args.Int("tiles");
  const int64_t axis = shapes.num_inputs() > 2 ? OneInt(shapes, 2) : args.Int("axis");
  DOPPIO_ENFORCE(tiles >= 0, "tiles is {}, but must not be negative", tiles);
  return {tiles, CanonicalAxis(axis, shapes.rank(0))};
}

// A tiled tensor as [before the axis, tiles, the rest].
Dims TiledShape(const Dims& plain, const Dims& tiled) {
  const int axis = static_cast<int>(std::ranges::mismatch(plain, tiled).in1 - plain.begin());
  const int64_t tiles = axis < plain.size() ? tiled[axis] / plain[axis] : 1;
  return {Product(plain, 0, axis), tiles, Product(plain, axis, plain.size())};
}

void TileShapes(ShapeContext& shapes) {
  const auto [tiles, axis] = TilingOf(shapes);
  const Dims& shape = shapes.shape(0);
  shapes.SetOutput(0, shapes.dtype(0), WithSize(shape, axis, Product(Dims{tiles, shape[axis]})));
}

void TileGradientShapes(ShapeContext& shapes) {
  shapes.RequireType(0, NumberTypes{});
  const auto [tiles, axis] = TilingOf(shapes);
  const Dims& shape = shapes.shape(0);
  DOPPIO_ENFORCE(tiles > 0 && shape[axis] % tiles == 0,
                 "{} is {}, which is not {} equal tiles along axis {}", shapes.name(0), shape,
                 tiles, axis);
  shapes.SetOutput(0, shapes.dtype(0), WithSize(shape, axis, shape[axis] / tiles));
}

void ExpandShapes(ShapeContext& shapes) {
  RequireList(shapes, 1);
  Dims shape = ToDims(shapes.values(1), "shape");
  std::ranges::replace(shape, -1, 1);
  Product(shape);  // refuses other negative sizes
  shapes.SetOutput(0, shapes.dtype(0), BroadcastShapes(shapes.shape(0), shape));
}

// `shape` with ones in front, up to `rank`.
Dims Padded(const Dims& shape, int rank) { return Dims(rank - shape.size(), 1) + shape; }

void ExpandGradientShapes(ShapeContext& shapes) {
  shapes.RequireType(0, NumberTypes{});
  DOPPIO_ENFORCE(BroadcastShapes(shapes.shape(0), shapes.shape(1)) == shapes.shape(0),
                 "{} is {}, which is no expansion of {}, which is {}", shapes.name(0),
                 shapes.shape(0), shapes.name(1), shapes.shape(1));
  shapes.SetOutput(0, shapes.dtype(0), shapes.shape(1));
}

}  // namespace

Layout TransposeLayout(const Arguments& args, const Operands& io) {
  return Transposed(args, io.input(0).shape());
}

Layout SliceLayout(const Arguments& args, const Operands& io) {
  if (io.num_inputs() == 1) return SlicedByArguments(args, io.input(0).shape());
  return Sliced(io.input(0).shape(), ToDims(io.input(1), "starts"), ToDims(io.input(2), "ends"));
}

Layout TileLayout(const Arguments&, const Operands& io) {
  const Dims shape = TiledShape(io.input(0).shape(), io.output(0).shape());
  return {shape, {shape[2], 0, 1}};
}

Layout ExpandLayout(const Arguments&, const Operands& io) {
  const Dims shape = Padded(io.input(0).shape(), io.output(0).rank());
  Layout view = {io.output(0).shape(), ContiguousStrides(shape)};
  for (int d = 0; d < shape.size(); ++d) {
    if (shape[d] == 1) view.strides[d] = 0;
  }
  return view;
}

SumShapes TileGradientSum(const Arguments&, const Operands& io) {
  const Dims from = TiledShape(io.output(0).shape(), io.input(0).shape());
  return {from, WithSize(from, 1, 1)};
}

SumShapes ExpandGradientSum(const Arguments&, const Operands& io) {
  return {io.input(0).shape(), Padded(io.output(0).shape(), io.input(0).rank())};
}

void SliceScatter::Plan(const Operands& io, const Tensor& gradient) {
  Tensor& output = io.output(0);
  window_ = io.num_inputs() == 2 ? SlicedByArguments(args_, output.shape())
                                 : Sliced(output.shape(), starts_, ToDims(io.input(2), "ends"));
  DOPPIO_ENFORCE(gradient.shape() == window_.shape, "gradient {} is {}, but the slice is {}",
                 Quote(io.input_name(io.num_inputs() - 1)), gradient.shape(), window_.shape);
  if (gradient.numel() > 0 && !output.device().is_cpu()) {
    iter_ = TensorIterator::Builder().add_output(output, window_).add_input(gradient).build();
  }
}

// One pass over the output, in blocks along its first dimension.
void SliceScatter::RunOnCpu(const Tensor& gradient, Tensor& output) const {
  const int64_t size = output.element_size();
  CopyDims dims;
  for (int d = output.rank() - 1; d >= 0; --d) {
    dims.push_back({gradient.size(d), window_.strides[d] * size, gradient.strides()[d] * size});
  }
  const CopyDim rows = dims.back();
  const int64_t first = window_.offset / window_.strides[0];
  char* to = static_cast<char*>(output.raw_mutable_data()) + window_.offset * size;
  const auto* from = static_cast<const char*>(gradient.raw_data());
  ZeroThenWrite(output, output.size(0), [&](int64_t begin, int64_t end) {
    const int64_t row = std::max<int64_t>(begin - first, 0);
    CopyDims block = dims;
    block.back().size = std::min(end - first, rows.size) - row;
    if (block.back().size <= 0) return;
    CopyStridedOnCpu(to + row * rows.to, from + row * rows.from, size, block);
  });
}

void SliceScatter::Run(const Operands& io) {
  Tensor& output = io.output(0);
  const Tensor* gradient = &io.input(io.num_inputs() - 1);
  if (gradient->device() != output.device()) {
    fetched_.Resize(gradient->dtype(), gradient->shape(), output.device());
    fetched_.CopyFrom(*gradient);
    gradient = &fetched_;
  }
  const Dims starts = io.num_inputs() == 2 ? Dims() : ToDims(io.input(1), "starts");
  if (gradient != planned_for_ || starts != starts_) {
    Reset();
    starts_ = starts;
    Plan(io, *gradient);
    planned_for_ = gradient;
  }
  if (gradient->numel() == 0) return ZeroContents(output);
  if (gradient->numel() == output.numel()) return output.CopyFrom(*gradient);
  if (output.device().is_cpu()) return RunOnCpu(*gradient, output);
  ZeroContents(output);
  CopyElements(iter_);
}

namespace {

Schema& SliceArgs(Schema& schema) {
  return schema.OptionalArg("starts", ArgType::kInts, "The starts, if no input gives them.")
      .OptionalArg("ends", ArgType::kInts, "The ends, if no input gives them.");
}

Schema& TileOptions(Schema& schema) {
  return schema.OptionalInput("tiles", "One integer, in place of the argument.", Residence::kHost)
      .OptionalInput("axis", "One integer, in place of the argument.", Residence::kHost)
      .IntArg("tiles", 1, "The number of copies.")
      .IntArg("axis", 0, "The dimension along which they lie.");
}

const Registration kRegistration([](Registry& registry) {
  registry.Define<StridedCopyOp<CPUContext, TransposeLayout>>("Transpose")
      .Doc("Reorders the dimensions of a tensor.")
      .Input("input", "A tensor of any type.")
      .Output("output", "Its dimension i is the input's dimension axes[i].")
      .OptionalArg("axes", ArgType::kInts, "A permutation. By default the order is reversed.")
      .Shapes([](ShapeContext& shapes) {
        shapes.SetOutput(0, shapes.dtype(0), Transposed(shapes.args(), shapes.shape(0)).shape);
      })
      .Gradient(makers::Transpose);

  SliceArgs(registry.Define<StridedCopyOp<CPUContext, SliceLayout>>("Slice"))
      .Doc(
          "Keeps the range [start, end) of each leading dimension. A negative bound counts from "
          "one past the end, so an end of -1 keeps the last element. A bound past the end is cut "
          "back to it.")
      .Input("input", "A tensor of any type.")
      .OptionalInput("starts", "A list of int32 or int64.", Residence::kHost)
      .OptionalInput("ends", "As long as the starts.", Residence::kHost)
      .Output("output", "The slice.")
      .Shapes(SliceShapes)
      .Gradient(GradientBy("SliceGradient", "x0... dy0"));

  SliceArgs(registry.Define<SliceGradientOp<CPUContext>>("SliceGradient"))
      .Doc("The gradient of Slice. It takes Slice's inputs, and then the gradient of its output.")
      .Input("input", "Slice's input. Only its shape is read.", Residence::kAnywhere)
      .Input("operand", "The starts if there are four inputs, and otherwise the gradient.",
             Residence::kAnywhere)
      .OptionalInput("ends", "As for Slice.", Residence::kHost)
      .OptionalInput("gradient", "The gradient of the slice, after the starts and ends.")
      .Output("input_gradient", "The gradient inside the slice, and zero around it.")
      .Shapes(SliceGradientShapes)
      .NoGradient();

  TileOptions(registry.Define<StridedCopyOp<CPUContext, TileLayout>>("Tile").Input(
                  "input", "A tensor of any type."))
      .Doc("Concatenates copies of a tensor along one axis.")
      .Output("output", "`tiles` times as long along the axis.")
      .Shapes(TileShapes)
      .Gradient(GradientBy("TileGradient", "dy0 x1..."));

  TileOptions(registry.Define<SumOfCopiesOp<CPUContext, TileGradientSum>>("TileGradient")
                  .Input("gradient", "The gradient of Tile's output."))
      .Doc("The gradient of Tile.")
      .Output("input_gradient", "The sum of the tiles.")
      .Shapes(TileGradientShapes)
      .NoGradient();

  registry.Define<StridedCopyOp<CPUContext, ExpandLayout>>("Expand")
      .Doc("Broadcasts a tensor against a shape, as NumPy would against a tensor of that shape.")
      .Input("input", "A tensor of any type.")
      .Input("shape", "A list of int32 or int64, in which -1 keeps the input's size.",
             Residence::kHost)
      .Output("output", "The input, repeated along the dimensions that it lacks.")
      .Shapes(ExpandShapes)
      .Gradient(GradientBy("ExpandGradient", "dy0 x0"));

  registry.Define<SumOfCopiesOp<CPUContext, ExpandGradientSum>>("ExpandGradient")
      .Doc("The gradient of Expand.")
      .Input("gradient", "The gradient of Expand's output.")
      .Input("input", "Expand's input. Only its shape is read.", Residence::kAnywhere)
      .Output("input_gradient", "The gradient, summed over the repeats.")
      .Shapes(ExpandGradientShapes)
      .NoGradient();
});

}  // namespace
}  // namespace doppio
