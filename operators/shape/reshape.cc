#include "doppio/operators/shape/reshape.h"

#include <algorithm>

#include "doppio/core/registry.h"

namespace doppio {
namespace {

void SameShapes(ShapeContext& shapes) { shapes.SetOutput(0, shapes.dtype(0), shapes.shape(0)); }

void ReshapeShapes(ShapeContext& shapes) {
  const bool from_input = shapes.num_inputs() > 1;
  DOPPIO_ENFORCE(from_input != shapes.args().Has("shape"),
                 "the shape must come from either the argument \"shape\" or a second input");
  if (from_input) RequireList(shapes, 1);
  const Dims asked =
      from_input ? ToDims(shapes.values(1), "shape") : ToDims(shapes.args().Ints("shape"), "shape");
  const int64_t numel = shapes.numel(0);
  Dims shape = asked;
  int unknown = -1;
  for (int d = 0; d < shape.size(); ++d) {
    if (shape[d] == 0 && numel > 0 && d < shapes.rank(0)) shape[d] = shapes.shape(0)[d];
    if (shape[d] != -1) continue;
    DOPPIO_ENFORCE(unknown < 0, "shape {} may have only one -1", asked);
    unknown = d;
    shape[d] = 1;
  }
  if (unknown >= 0) shape[unknown] = numel / std::max<int64_t>(Product(shape), 1);
  DOPPIO_ENFORCE(Product(shape) == numel, "{} is {}, whose {} elements do not fit shape {}",
                 shapes.name(0), shapes.shape(0), numel, asked);
  shapes.SetOutput(0, shapes.dtype(0), shape);
  const bool narrow =
      from_input && shapes.dtype(1) == DataType::kInt32 &&
      std::ranges::all_of(shapes.shape(0), [](int64_t n) { return n <= INT32_MAX; });
  shapes.SetOutput(1, narrow ? DataType::kInt32 : DataType::kInt64, {shapes.rank(0)});
}

void ResizeLikeShapes(ShapeContext& shapes) {
  DOPPIO_ENFORCE(shapes.numel(0) == shapes.numel(1),
                 "{} is {} and {} is {}, but they must have as many elements", shapes.name(0),
                 shapes.shape(0), shapes.name(1), shapes.shape(1));
  shapes.SetOutput(0, shapes.dtype(0), shapes.shape(1));
}

void FlattenShapes(ShapeContext& shapes) {
  const Dims& shape = shapes.shape(0);
  const int64_t given = shapes.args().Int("axis");
  const int axis = given == shape.size() ? shape.size() : CanonicalAxis(given, shape.size());
  shapes.SetOutput(0, shapes.dtype(0),
                   {Product(shape, 0, axis), Product(shape, axis, shape.size())});
}

// The argument `dims` in rising order, without repeats.
Dims SortedDims(const ShapeContext& shapes) {
  Dims dims;
  for (const int64_t d : ToDims(shapes.args().Ints("dims"), "dims")) {
    if (!std::ranges::contains(dims, d))
      dims.insert(std::ranges::lower_bound(dims, d) - dims.begin(), d);
  }
  DOPPIO_ENFORCE(dims.empty() || dims[0] >= 0, "dims {} must not be negative", dims);
  return dims;
}

void ExpandDimsShapes(ShapeContext& shapes) {
  Dims shape = shapes.shape(0);
  for (const int64_t d : SortedDims(shapes)) {
    DOPPIO_ENFORCE(d <= shape.size(), "{} is {}, which has too few dimensions to add one at {}",
                   shapes.name(0), shapes.shape(0), d);
    shape.insert(d, 1);
  }
  shapes.SetOutput(0, shapes.dtype(0), shape);
}

void SqueezeShapes(ShapeContext& shapes) {
  Dims shape = shapes.shape(0);
  const Dims dims = SortedDims(shapes);
  for (int i = dims.size() - 1; i >= 0; --i) {
    DOPPIO_ENFORCE(dims[i] < shape.size() && shape[dims[i]] == 1,
                   "{} is {}, but needs size 1 in dimension {}", shapes.name(0), shapes.shape(0),
                   dims[i]);
    shape.erase(dims[i]);
  }
  shapes.SetOutput(0, shapes.dtype(0), shape);
}

template <class Op = PassThroughOp<CPUContext>>
Schema& DefineReshaping(Registry& registry, const char* name, Schema::ShapeFunction shapes) {
  return registry.Define<Op>(name)
      .Input("input", "A tensor of any type.")
      .Output("output", "The same elements in the same order.")
      .InPlace(0, 0)
      .PassesThrough()
      .Shapes(shapes)
      .Gradient(GradientBy("ResizeLike", "dy0 x0"));
}

const Registration kRegistration([](Registry& registry) {
  DefineReshaping(registry, "Copy", SameShapes)
      .Doc("Copies a tensor.")
      .Gradient(GradientBy("Copy", "dy0"));

  DefineReshaping(registry, "Alias", SameShapes)
      .Doc(
          "Gives a tensor a second name, just as Copy does. Blobs never share writable memory in "
          "Doppio, so, unlike in Caffe2, a later write to one does not show in the other.")
      .Gradient(GradientBy("Copy", "dy0"));

  DefineReshaping<ReshapeOp<CPUContext>>(registry, "Reshape", ReshapeShapes)
      .Doc(
          "Gives a tensor another shape with as many elements. One size may be -1, which stands "
          "for what is left. A size of 0 keeps the input's size in that dimension, unless the "
          "input is empty: then 0 is taken as it is, and -1 becomes 0.")
      .OptionalInput("shape", "The new shape, as int32 or int64.", Residence::kHost)
      .OptionalOutput("old_shape", "The input's shape, in the type of `shape` or else as int64.",
                      Residence::kHost)
      .OptionalArg("shape", ArgType::kInts, "The new shape, if no input gives it.");

  DefineReshaping(registry, "ResizeLike", ResizeLikeShapes)
      .Doc("Gives a tensor the shape of another.")
      .Input("model", "A tensor with as many elements. Only its shape is read.",
             Residence::kAnywhere)
      .OptionalArg("axis", ArgType::kInt, "Not read. Caffe2's gradient of Flatten writes it.");

  DefineReshaping(registry, "Flatten", FlattenShapes)
      .Doc("Makes a matrix whose rows span the dimensions from `axis` on.")
      .IntArg("axis", 1, "Up to the input's rank. A negative one counts from the end.");

  DefineReshaping(registry, "FlattenToVec", [](ShapeContext& shapes) {
    shapes.SetOutput(0, shapes.dtype(0), {shapes.numel(0)});
  }).Doc("Makes a vector of all elements.");

  DefineReshaping(registry, "ExpandDims", ExpandDimsShapes)
      .Doc("Inserts dimensions of size 1.")
      .RequiredArg("dims", ArgType::kInts, "Their positions in the output.");

  DefineReshaping(registry, "Squeeze", SqueezeShapes)
      .Doc("Removes dimensions of size 1.")
      .RequiredArg("dims", ArgType::kInts, "Their positions in the input.");
});

}  // namespace
}  // namespace doppio
