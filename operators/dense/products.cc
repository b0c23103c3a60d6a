#include "doppio/operators/dense/products.h"

#include <algorithm>

#include "doppio/core/registry.h"
#include "doppio/operators/dense/makers.h"

namespace doppio {
namespace {

Dims BatchDims(const Dims& shape) { return shape.slice(0, std::max(shape.size() - 2, 0)); }

// The size of the dimension of `dims` that has `inner` others after it.
int64_t SizeFromEnd(const Dims& dims, int inner) {
  return inner < dims.size() ? dims[dims.size() - 1 - inner] : 1;
}

}  // namespace

MatrixShape::MatrixShape(const Dims& shape, int64_t axis, const char* axis_name, bool transposed) {
  const int cut = CanonicalAxis(axis, shape.size(), axis_name);
  *this = {Product(shape, 0, cut), Product(shape, cut, shape.size()), transposed};
}

Gemm FactorShapes::ToGemm(const Operands& io) const {
  return {.dtype = io.input(0).dtype(),
          .m = a.rows,
          .n = b.columns,
          .k = a.columns,
          .a = a.Factor(io.input(0).raw_data()),
          .b = b.Factor(io.input(1).raw_data()),
          .c = io.output(0).raw_mutable_data()};
}

Flattening::Flattening(ProductKind kind, const Arguments& args)
    : axis_a_name_(kind == ProductKind::kMatMul ? "axis_a" : "axis"),
      axis_b_name_(kind == ProductKind::kMatMul ? "axis_b" : "axis_w"),
      axis_a_(args.Int(axis_a_name_)),
      axis_b_(args.Int(axis_b_name_)),
      trans_a_(kind == ProductKind::kMatMul && args.Bool("trans_a")),
      trans_b_(kind == ProductKind::kMatMul ? args.Bool("trans_b") : kind == ProductKind::kFC) {}

FactorShapes BatchedProducts::Factors(const Dims& a, const Dims& b) const {
  return {{SizeFromEnd(a, 1), a.back(), a.size() > 1 && trans_a_},
          {SizeFromEnd(b, 1), b.back(), b.size() == 1 || trans_b_}};
}

void BatchedProducts::Plan(const Operands& io) {
  shapes_ = Factors(io.input(0).shape(), io.input(1).shape());
  num_batches_ = 0;
  if (io.output(0).numel() == 0) return;

  const Dims a = BatchDims(io.input(0).shape());
  const Dims b = BatchDims(io.input(1).shape());
  int64_t a_stride = shapes_.a.rows * shapes_.a.columns;
  int64_t b_stride = shapes_.b.rows * shapes_.b.columns;
  int64_t c_stride = shapes_.a.rows * shapes_.b.columns;
  outer_ = {};
  for (int i = 0; i < std::max(a.size(), b.size()); ++i) {
    const int64_t a_size = SizeFromEnd(a, i);
    const int64_t b_size = SizeFromEnd(b, i);
    const Loop loop = {std::max(a_size, b_size), a_size > 1 ? a_stride : 0,
                       b_size > 1 ? b_stride : 0, c_stride};
    Loop* inner = outer_.empty() ? nullptr : outer_.end() - 1;
    if (!inner && b_size == 1 && !shapes_.a.transposed) {
      // Matrices that share their right factor are one tall matrix.
      shapes_.a.rows *= a_size;
    } else if (inner && loop.a_stride == inner->a_stride * inner->size &&
               loop.b_stride == inner->b_stride * inner->size) {
      inner->size *= loop.size;
    } else if (loop.size > 1) {
      outer_.push_back(loop);
    }
    a_stride *= a_size;
    b_stride *= b_size;
    c_stride *= loop.size;
  }

  // The longest loop is the one to share among threads.
  batch_ = {};
  if (!outer_.empty()) {
    std::swap(batch_, *std::ranges::max_element(outer_, {}, &Loop::size));
  }
  num_batches_ = 1;
  for (const Loop& loop : outer_) num_batches_ *= loop.size;
}

void BatchedProducts::ForEachBatch(const Operands& io, FunctionRef<void(const Gemm&)> run) const {
  const int64_t element_size = io.input(0).element_size();
  for (int64_t index = 0; index < num_batches_; ++index) {
    Gemm gemm = shapes_.ToGemm(io);
    gemm.batch = batch_.size;
    gemm.a.batch_stride = batch_.a_stride;
    gemm.b.batch_stride = batch_.b_stride;
    gemm.c_batch_stride = batch_.c_stride;
    int64_t rest = index;
    for (const Loop& loop : outer_) {
      const int64_t steps = rest % loop.size * element_size;
      gemm.a.data = static_cast<const char*>(gemm.a.data) + steps * loop.a_stride;
      gemm.b.data = static_cast<const char*>(gemm.b.data) + steps * loop.b_stride;
      gemm.c = static_cast<char*>(gemm.c) + steps * loop.c_stride;
      rest /= loop.size;
    }
    run(gemm);
  }
}

namespace {

void RequireFactorTypes(const ShapeContext& c) {
  c.RequireType(0, FloatTypes{});
  c.RequireSameType(1, 0);
  c.RequireRank(0, 1, kMaxRank);
  c.RequireRank(1, 1, kMaxRank);
}

void RequireSameDepth(const ShapeContext& c, const FactorShapes& shapes) {
  DOPPIO_ENFORCE(shapes.a.columns == shapes.b.rows,
                 "{} is {} and {} is {}, but a [{}, {}] matrix cannot multiply a [{}, {}] one",
                 c.name(0), c.shape(0), c.name(1), c.shape(1), shapes.a.rows, shapes.a.columns,
                 shapes.b.rows, shapes.b.columns);
}

// Checks the three inputs' types and the weight's shape, and returns the shape of the layer's
// output.
Dims LayerShape(const ShapeContext& c, ProductKind kind) {
  RequireFactorTypes(c);
  c.RequireSameType(2, 0);
  const auto [x, w] = Flattening(kind, c.args()).Apply(c.shape(0), c.shape(1));
  DOPPIO_ENFORCE(x.columns == w.rows, "{} is {}, but {} is {} and needs {}", c.name(1), c.shape(1),
                 c.name(0), c.shape(0),
                 w.transposed ? Format("[N, {}]", x.columns) : Format("[{}, N]", x.columns));
  return c.shape(0).slice(0, CanonicalAxis(c.args().Int("axis"), c.rank(0))) + Dims{w.columns};
}

template <ProductKind kKind>
void FCShapes(ShapeContext& c) {
  const Dims y = LayerShape(c, kKind);
  c.RequireShape(2, {y.back()}, 1);
  c.SetOutput(0, c.dtype(0), y);
}

template <ProductKind kKind>
void FCGradientShapes(ShapeContext& c) {
  const Dims y = LayerShape(c, kKind);
  DOPPIO_ENFORCE(c.shape(2) == y, "{} is {}, but the layer's output is {}", c.name(2), c.shape(2),
                 y);
  c.SetOutput(0, c.dtype(0), c.shape(1));
  c.SetOutput(1, c.dtype(0), {y.back()});
  c.SetOutput(2, c.dtype(0), c.shape(0));
}

void MatMulShapes(ShapeContext& c) {
  RequireFactorTypes(c);
  const auto shapes = Flattening(ProductKind::kMatMul, c.args()).Apply(c.shape(0), c.shape(1));
  RequireSameDepth(c, shapes);
  const Dims product = {shapes.a.rows, shapes.b.columns};
  if (c.num_inputs() == 2) return c.SetOutput(0, c.dtype(0), product);
  DOPPIO_ENFORCE(c.numel(2) == Product(product), "{} is {}, but the product is {}", c.name(2),
                 c.shape(2), product);
  c.SetOutput(0, c.dtype(0), c.shape(2));
}

void BatchMatMulShapes(ShapeContext& c) {
  RequireFactorTypes(c);
  const FactorShapes shapes = BatchedProducts(c.args()).Factors(c.shape(0), c.shape(1));
  RequireSameDepth(c, shapes);
  const Dims a = BatchDims(c.shape(0));
  const Dims b = BatchDims(c.shape(1));
  const bool broadcasts = c.args().Bool("broadcast") || c.rank(0) == 1 || c.rank(1) == 1;
  for (int i = 0; i < std::max(a.size(), b.size()); ++i) {
    const int64_t a_size = SizeFromEnd(a, i);
    const int64_t b_size = SizeFromEnd(b, i);
    DOPPIO_ENFORCE(a_size == b_size || (broadcasts && (a_size == 1 || b_size == 1)),
                   "{} is {} and {} is {}, but their batch dimensions must {}", c.name(0),
                   c.shape(0), c.name(1), c.shape(1),
                   broadcasts ? "be equal or 1" : "be equal unless broadcast is set");
  }
  Dims y = BroadcastShapes(a, b);
  if (c.rank(0) > 1) y.push_back(shapes.a.rows);
  if (c.rank(1) > 1 || y.empty()) y.push_back(shapes.b.columns);
  c.SetOutput(0, c.dtype(0), y);
}

void AsMatrixStacksShapes(ShapeContext& c) {
  c.RequireRank(0, 1, kMaxRank);
  c.RequireRank(1, 1, kMaxRank);
  const bool ta = c.args().Bool("trans_a"), tb = c.args().Bool("trans_b");
  Dims a = c.shape(0), b = c.shape(1);
  if (a.size() == 1) a.insert(ta ? 1 : 0, 1);
  if (b.size() == 1) b.insert(tb ? 0 : 1, 1);
  const Dims product = BroadcastShapes(BatchDims(a), BatchDims(b)) +
                       Dims{a[a.size() - (ta ? 1 : 2)], b[b.size() - (tb ? 2 : 1)]};
  DOPPIO_ENFORCE(c.numel(2) == Product(product), "{} is {}, but the product is {}", c.name(2),
                 c.shape(2), product);
  c.SetOutput(0, c.dtype(0), a);
  c.SetOutput(1, c.dtype(1), b);
  c.SetOutput(2, c.dtype(2), product);
}

Schema& LayerPorts(Schema& schema, ProductKind kind) {
  return schema.Input("input", "Flattened at `axis` to [M, K].")
      .Input("weight", kind == ProductKind::kFC ? "Flattened at `axis_w` to [N, K]."
                                                : "Flattened at `axis_w` to [K, N].")
      .IntArg("axis", 1, "The first dimension of the input that counts towards its columns.")
      .IntArg("axis_w", 1, "The first dimension of the weight that counts towards its columns.")
      .UnsupportedArg("float16_compute", "16-bit floats always add up in float32.", 0);
}

template <ProductKind kKind>
void DefineLayer(Registry& registry, const std::string& name, const char* doc) {
  LayerPorts(registry.Define<ProductOp<CPUContext, kKind>>(name), kKind)
      .Doc(doc)
      .Input("bias", "[N], added to every row.")
      .Output("output", "The input's dimensions before `axis`, and then N.")
      .Shapes(FCShapes<kKind>)
      .Gradient(makers::Layer(name + "Gradient"));

  LayerPorts(registry.Define<ProductOp<CPUContext, kKind, true>>(name + "Relu"), kKind)
      .Input("bias", "")
      .Output("output", "")
      .Internal()
      .Shapes(FCShapes<kKind>);

  LayerPorts(registry.Define<FCGradientOp<CPUContext, kKind>>(name + "Gradient"), kKind)
      .Doc(Format("The gradients of {}.", name))
      .Input("output gradient", "Shaped like the layer's output.")
      .Output("weight gradient", "Shaped like the weight.")
      .Output("bias gradient", "[N].")
      .OptionalOutput("input gradient", "Shaped like the input. Not computed if it is left out.")
      .Shapes(FCGradientShapes<kKind>)
      .NoGradient();
}

Schema& TransposeArgs(Schema& schema) {
  return schema.BoolArg("trans_a", false, "Whether the left matrix is transposed first.")
      .BoolArg("trans_b", false, "Whether the right matrix is transposed first.");
}

const Registration kRegistration([](Registry& registry) {
  DefineLayer<ProductKind::kFC>(
      registry, "FC", "A fully connected layer: `output = input * transpose(weight) + bias`.");
  DefineLayer<ProductKind::kFCTransposed>(
      registry, "FCTransposed",
      "A fully connected layer whose weight has a column for each output: "
      "`output = input * weight + bias`.");

  TransposeArgs(registry.Define<ProductOp<CPUContext, ProductKind::kMatMul>>("MatMul"))
      .Doc("The product of two matrices. A tensor of higher rank is flattened to a matrix.")
      .Input("left factor", "[M, K] once flattened at `axis_a` and transposed.")
      .Input("right factor", "[K, N] once flattened at `axis_b` and transposed.")
      .OptionalInput("shape donor", "Any tensor of M * N elements, whose shape the product takes.",
                     Residence::kAnywhere)
      .Output("product", "[M, N], or shaped like the third input.")
      .IntArg("axis_a", 1, "The first dimension of the left factor that counts as columns.")
      .IntArg("axis_b", 1, "The first dimension of the right factor that counts as columns.")
      .Shapes(MatMulShapes)
      .Gradient(makers::MatMul);

  TransposeArgs(registry.Define<PassThroughOp<CPUContext>>("AsMatrixStacks"))
      .Doc("For the gradient of BatchMatMul: puts back the dimensions that vectors leave out.")
      .Input("left factor", "As for BatchMatMul.")
      .Input("right factor", "Likewise.")
      .Input("product", "Anything shaped like their product.")
      .Output("left stack", "The left factor, with two dimensions or more.")
      .Output("right stack", "Likewise.")
      .Output("product stack", "Likewise.")
      .PassesThrough()
      .NoGradient()
      .Shapes(AsMatrixStacksShapes);

  TransposeArgs(registry.Define<BatchMatMulOp<CPUContext>>("BatchMatMul"))
      .Doc(
          "Multiplies the matrices in the last two dimensions of two tensors. As in "
          "`numpy.matmul`, a vector is a row on the left and a column on the right, and that "
          "dimension is dropped from the result. Two vectors give the shape [1].")
      .Input("left factor", "[..., M, K] once transposed, or [K].")
      .Input("right factor", "[..., K, N] once transposed, or [K].")
      .Output("product", "[..., M, N].")
      .BoolArg("broadcast", false, "Whether the batch dimensions broadcast, or must be equal.")
      .Shapes(BatchMatMulShapes)
      .Gradient(makers::BatchMatMul);
});

}  // namespace
}  // namespace doppio
