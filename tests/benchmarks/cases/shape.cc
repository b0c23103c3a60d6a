#include "doppio/tests/benchmarks/operator_case.h"

namespace doppio::test {
namespace {

using Inputs = std::vector<Tensor>;

constexpr int64_t kWidth = 64;

Tensor Floats(Random& random, const Dims& shape) { return random.Uniform(DataType::kFloat, shape); }

Tensor Ids(Random& random, int64_t count, int64_t limit) {
  return random.Uniform(DataType::kInt64, {count}, 0, limit - 1);
}

Tensor List(std::initializer_list<int64_t> values) {
  return Tensor::From<int64_t>({std::ssize(values)}, values);
}

// Matrices of these widths, with one row for each kWidth elements of the size.
auto Matrices(const std::vector<int64_t>& widths) {
  return [=](Random& random, int64_t size) {
    Inputs inputs;
    inputs.reserve(widths.size());
    for (const int64_t width : widths) inputs.push_back(Floats(random, {size / kWidth, width}));
    return inputs;
  };
}

// A tensor whose leading size is what `rest` leaves.
auto Stack(const Dims& rest) {
  return [=](Random& random, int64_t size) {
    return Inputs{Floats(random, Dims{size / Product(rest)} + rest)};
  };
}

Inputs Nothing(Random&, int64_t) { return {}; }

Inputs ExpandInputs(Random& random, int64_t size) {
  return {Floats(random, {size / kWidth, 1}), List({size / kWidth, kWidth})};
}

Inputs GatherInputs(Random& random, int64_t size) {
  return {Floats(random, {size / 16, 16}), Ids(random, size / 16, size / 16)};
}

Inputs BatchGatherInputs(Random& random, int64_t size) {
  return {Floats(random, {size / 512, 512}), Ids(random, 256, 512)};
}

Inputs BatchGatherGradientInputs(Random& random, int64_t size) {
  Inputs inputs = BatchGatherInputs(random, size);
  inputs.push_back(Floats(random, {size / 512, 256}));
  return inputs;
}

Inputs OneHotInputs(Random& random, int64_t size) {
  return {Ids(random, size / kWidth, kWidth), List({kWidth})};
}

Inputs TopKGradientInputs(Random& random, int64_t size) {
  const Dims top = {size / kWidth, 4};
  return {Floats(random, top), List({40, 3, 21, 60}).Expand(top).Contiguous(),
          Floats(random, {size / kWidth, kWidth})};
}

const auto kMatrix = Matrices({kWidth});
const char* const kColumns = "starts=[0,8] ends=[-1,56]";
const char* const kShape = "shape=[{size},1]";
const char* const kWholeNumbers = "shape=[2,4] values=[1,0,0,1,1,0,1,0]";
const char* const kFractions = "shape=[2,4] values=[0.5,1.0,1.5,2.0,2.5,3.0,3.5,4.0]";

const bool kAdded = AddOperatorCases({
    {"Alias", kMatrix},
    {"Copy", kMatrix},
    {"Reshape", kMatrix, "shape=[-1,16]", 2},
    {"ResizeLike", Matrices({kWidth, kWidth})},
    {"Flatten", Stack({8, 8})},
    {"FlattenToVec", kMatrix},
    {"ExpandDims", kMatrix, "dims=[1]"},
    {"Squeeze", Stack({1, kWidth}), "dims=[1]"},
    {"Shape", kMatrix},
    {"Size", kMatrix},
    {"Print", kMatrix, "limit=2 every_n=1000000000", 0},

    {"Transpose", kMatrix},
    {"Transpose", Stack({16, 16, 4}), "axes=[0,3,1,2]", 1, "channels"},
    {"Transpose", Stack({8, 8, 16}), "axes=[0,2,1,3]", 1, "heads"},
    {"Transpose", Stack({256, 3}), "axes=[0,2,1]", 1, "to_planes"},
    {"Transpose", Stack({3, 256}), "axes=[0,2,1]", 1, "from_planes"},
    {"Transpose", Stack({3, 2}), "axes=[0,2,1]", 1, "tiny"},
    {"Slice", kMatrix, kColumns},
    {"SliceGradient", Matrices({kWidth, 48}), kColumns},
    {"Tile", Matrices({16}), "tiles=4 axis=1"},
    {"TileGradient", kMatrix, "tiles=4 axis=1"},
    {"Expand", ExpandInputs},
    {"ExpandGradient", Matrices({kWidth, 1})},
    {"Concat", Matrices({16, 16, 3, 29}), "axis=1", 2},
    {"Concat", Matrices({32, 32}), "axis=0", 2, "rows"},
    {"Split", kMatrix, "axis=1 split=[16,16,3,29]", 4},

    {"Gather", GatherInputs},
    {"BatchGather", BatchGatherInputs},
    {"BatchGatherGradient", BatchGatherGradientInputs},
    {"OneHot", OneHotInputs},
    {"TopK", kMatrix, "k=8", 2},
    {"TopK", Stack({1024}), "k=10", 2, "long"},
    {"TopK", Stack({1024}), "k=500", 2, "many"},
    {"TopKGradient", TopKGradientInputs},

    {"ConstantFill", Nothing, "shape=[{size}] value=0.5"},
    {"GivenTensorFill", Nothing, kFractions},
    {"GivenTensorDoubleFill", Nothing, kFractions},
    {"GivenTensorBoolFill", Nothing, kWholeNumbers},
    {"GivenTensorInt16Fill", Nothing, kWholeNumbers},
    {"GivenTensorIntFill", Nothing, kWholeNumbers},
    {"GivenTensorInt64Fill", Nothing, kWholeNumbers},
    {"UniformFill", Nothing, kShape},
    {"UniformIntFill", Nothing, "shape=[{size}] max=1000"},
    {"GaussianFill", Nothing, kShape},
    {"XavierFill", Nothing, kShape},
    {"MSRAFill", Nothing, kShape},
});

}  // namespace
}  // namespace doppio::test
