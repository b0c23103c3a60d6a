#include "doppio/operators/pooled/permute.h"

#include <numeric>

#include "doppio/core/registry.h"

namespace doppio {
namespace {

enum Input { kPooled, kOffsets, kPermute, kInverseOffsets, kInversePermute };

// Returns the output's width. No sum can overflow: each is checked against a valid tensor's size
// or by Product.
int64_t CheckArguments(ShapeContext& c, int64_t pooled_width, bool allow_duplicates) {
  DOPPIO_ENFORCE(c.args().Has("dims") && c.args().Has("permute"),
                 "it needs the four lists as inputs, or the arguments \"dims\" and \"permute\"");
  const std::span<const int64_t> dims = c.args().Ints("dims"), permute = c.args().Ints("permute");
  int64_t left = pooled_width;
  for (const int64_t dim : dims) {
    DOPPIO_ENFORCE(dim >= 0, "the argument \"dims\" has the negative width {}", dim);
    left = left < dim ? -1 : left - dim;
  }
  DOPPIO_ENFORCE(left == 0, "{} is {}, but the argument \"dims\" adds up to {}", c.name(kPooled),
                 c.shape(kPooled), std::accumulate(dims.begin(), dims.end(), 0.0));
  DOPPIO_ENFORCE(allow_duplicates || permute.size() == dims.size(),
                 "the argument \"permute\" has {} entries, but there are {} features",
                 permute.size(), dims.size());
  thread_local std::vector<bool> taken;
  taken.assign(dims.size(), false);
  int64_t width = 0;
  for (const int64_t feature : permute) {
    DOPPIO_ENFORCE(feature >= 0 && feature < std::ssize(dims),
                   "the argument \"permute\" has {}, but there are {} features", feature,
                   dims.size());
    DOPPIO_ENFORCE(allow_duplicates || !taken[feature],
                   "the argument \"permute\" has {} twice, which needs allow_duplicates", feature);
    taken[feature] = true;
    width = Product(Dims{width + dims[feature]});
  }
  return width;
}

IntView List(ShapeContext& c, Input input) {
  c.RequireRank(input, 1);
  return c.ints(input);
}

// Returns the output's width.
int64_t CheckLists(ShapeContext& c, int64_t pooled_width, bool allow_duplicates) {
  DOPPIO_ENFORCE(c.num_inputs() > (allow_duplicates ? kInverseOffsets : kInversePermute),
                 "it has {} inputs, but takes 1 or 5", c.num_inputs());
  DOPPIO_ENFORCE(!c.args().Has("dims") && !c.args().Has("permute"),
                 "the order is given twice, as inputs and as arguments");
  const IntView offsets = List(c, kOffsets), permute = List(c, kPermute);
  const IntView inverse_offsets = List(c, kInverseOffsets);
  const int64_t features = offsets.size() - 1;
  DOPPIO_ENFORCE(features >= 0 && offsets[0] == 0, "{} must start with 0", c.name(kOffsets));
  for (int64_t i = 0; i < features; ++i) {
    DOPPIO_ENFORCE(offsets[i] <= offsets[i + 1], "{} falls from {} to {} at position {}",
                   c.name(kOffsets), offsets[i], offsets[i + 1], i + 1);
  }
  DOPPIO_ENFORCE(offsets[features] == pooled_width, "{} is {}, but {} ends at {}", c.name(kPooled),
                 c.shape(kPooled), c.name(kOffsets), offsets[features]);
  if (!allow_duplicates) {
    c.RequireShape(kPermute, {features}, kOffsets);
    c.RequireShape(kInversePermute, {features}, kOffsets);
  }
  c.RequireShape(kInverseOffsets, {permute.size() + 1}, kPermute);
  const IntView inverse = allow_duplicates ? permute : List(c, kInversePermute);
  for (int64_t i = 0; i < permute.size(); ++i) {
    const int64_t feature = permute[i];
    DOPPIO_ENFORCE(feature >= 0 && feature < features,
                   "{} has {} at position {}, but there are {} features", c.name(kPermute), feature,
                   i, features);
    DOPPIO_ENFORCE(allow_duplicates || inverse[feature] == i,
                   "{} has {} at position {}, but {} puts that feature at {}", c.name(kPermute),
                   feature, i, c.name(kInversePermute), inverse[feature]);
  }
  int64_t width = 0;
  for (int64_t i = 0; i <= permute.size(); ++i) {
    DOPPIO_ENFORCE(inverse_offsets[i] == width,
                   "{} has {} at position {}, but the permuted widths give {}",
                   c.name(kInverseOffsets), inverse_offsets[i], i, width);
    if (i < permute.size())
      width = Product(Dims{width + offsets[permute[i] + 1] - offsets[permute[i]]});
  }
  return width;
}

void PermuteShapes(ShapeContext& c) {
  c.RequireRank(kPooled, 2);
  c.SetOutput(0, c.dtype(kPooled),
              {c.shape(kPooled)[0], CheckFeatureOrder(c, c.shape(kPooled)[1], c.num_inputs() > 1)});
}

// The inverse order undoes a permutation.
void PermuteBack(GradientBuilder& g) {
  if (g.num_inputs() > 1) return GradientBy("PermutePooledEmbs", "dy0 x3 x4 x1 x2")(g);
  const std::span<const int64_t> dims = g.args().Ints("dims"), permute = g.args().Ints("permute");
  ArgValue permuted_dims, inverse;
  inverse.ints.resize(dims.size());
  for (size_t i = 0; i < permute.size(); ++i) {
    DOPPIO_ENFORCE(permute[i] >= 0 && permute[i] < std::ssize(dims),
                   "the argument \"permute\" has {}, but there are {} features", permute[i],
                   dims.size());
    permuted_dims.ints.push_back(dims[permute[i]]);
    inverse.ints[permute[i]] = i;
  }
  g.SetDX(0, g.Op("PermutePooledEmbs", {g.DY(0)}, {{"dims", permuted_dims}, {"permute", inverse}}));
}

// With repeats it is a gather of columns, and permuting their numbers tells which.
void PermuteGradient(GradientBuilder& g) {
  if (!g.args().Bool("allow_duplicates")) return PermuteBack(g);
  const auto numbers = g.Op("LengthsRangeFill", {g.Op("Shape", {g.X(kPooled)}, {{"axes", 1}})});
  GradientBuilder::Values inputs = {g.Op("ExpandDims", {numbers}, {{"dims", 0}})};
  for (int i = 1; i < g.num_inputs(); ++i) inputs.push_back(g.X(i));
  const auto columns = g.Op("FlattenToVec", g.Backward("PermutePooledEmbs", inputs));
  g.SetDX(0, g.Op("BatchGatherGradient", {g.X(kPooled), columns, g.DY(0)}));
}

const Registration kRegistration([](Registry& registry) {
  for (const char* name : {"PermutePooledEmbs", "PermutePooledEmbsSplit"}) {
    registry.Define<PermutePooledEmbsOp<CPUContext>>(name)
        .Doc(
            "Reorders the features of pooled embeddings, as FBGEMM's operator of this name does. "
            "Output feature i is input feature permute[i]. The order comes from the four lists, "
            "which are checked against each other, or from the arguments.")
        .Input("pooled", "[batch, sum of widths], of any type.")
        .OptionalInput("offset_dim_list", "Where each feature starts, and the last one ends.",
                       Residence::kHost)
        .OptionalInput("permute_list", "The input feature of each output feature.",
                       Residence::kHost)
        .OptionalInput("inv_offset_dim_list", "The offsets in the output.", Residence::kHost)
        .OptionalInput("inv_permute_list", "The output feature of each input feature.",
                       Residence::kHost)
        .Output("permuted", "[batch, sum of the chosen widths].")
        .OptionalArg("dims", ArgType::kInts, "Each feature's width, in place of the lists.")
        .OptionalArg("permute", ArgType::kInts, "The order, in place of the lists.")
        .BoolArg("allow_duplicates", false,
                 "Lets the order repeat and omit features; inv_permute_list is then not read.")
        .Gradient(PermuteGradient)
        .Shapes(PermuteShapes);
  }
});

}  // namespace

int64_t CheckFeatureOrder(ShapeContext& shapes, int64_t width, bool by_lists) {
  const auto check = by_lists ? CheckLists : CheckArguments;
  return check(shapes, width, shapes.args().Bool("allow_duplicates"));
}

}  // namespace doppio
