// The operators that move elements, and the copy kernels under them.

#include <cstring>

#include "doppio/core/cpu/copy.h"
#include "doppio/operators/shape/common.h"
#include "reference.h"

namespace doppio::test {
namespace {

DOPPIO_DEVICE_SUITE(Move);

Mapping Transposing(const Dims& shape, const Dims& axes) {
  Dims to;
  for (const int64_t axis : axes) to.push_back(shape[axis]);
  return {to, [=](const Dims& at) {
            Dims from = at;
            for (int d = 0; d < axes.size(); ++d) from[axes[d]] = at[d];
            return from;
          }};
}

Mapping Slicing(const Dims& shape, const Dims& starts) {
  return {shape, [=](Dims at) {
            for (int d = 0; d < at.size(); ++d) at[d] += starts[d];
            return at;
          }};
}

TEST_P(Move, TransposesEverySizeOfElementAndTile) {
  const ScopedThreads threads(3);
  Random random(1);
  std::vector<std::pair<Dims, Dims>> cases = {
      {{67, 131}, {1, 0}},      {{17, 16}, {1, 0}},           {{33, 512}, {1, 0}},
      {{512, 67}, {1, 0}},      {{3, 35, 20}, {0, 2, 1}},     {{18, 5, 33}, {2, 1, 0}},
      {{700, 3, 2}, {0, 2, 1}}, {{9, 7, 5, 3}, {0, 2, 1, 3}}, {{3, 2, 300}, {1, 0, 2}}};
  for (int i = 0; i < 20; ++i) {
    const int rank = random.Int(1, 5);
    cases.emplace_back(random.Shape(rank, i % 8 == 0 ? 0 : 1, 6), Dims(random.Permutation(rank)));
  }
  for (const auto& [shape, axes] : cases) {
    const Tensor x = random.Uniform(DataType::kUInt8, shape, 0, 255);
    const Tensor want = Transposing(shape, axes).Forward(x);
    for (const DataType dtype : kSizedTypes) {
      ForEachInstructionSet(device(), [&] {
        EXPECT_TRUE(Close(RunOp(device(), "Transpose", {x.To(dtype)}, ListArg("axes", axes)),
                          want.To(dtype)));
      });
    }
  }
}

TEST_P(Move, TransposesInPiecesThatFitTheIndexType) {
  const ScopedIndexLimit limit(4000);
  const Tensor x = Random(2).Uniform(DataType::kFloat, {3, 40, 50});
  EXPECT_TRUE(
      Close(RunOp(device(), "Transpose", {x}), Transposing(x.shape(), {2, 1, 0}).Forward(x)));
}

// Large outputs are written past the caches, by kernels of their own.
TEST(CpuCopy, StreamsLargeCopies) {
  constexpr int64_t kBytes = 25 << 20;
  static_assert(ShouldStream(kBytes - (1 << 19)));
  const ScopedThreads threads(3);
  std::vector<char> from(kBytes), to(kBytes + 8);
  uint64_t state = 1;
  for (char *at = from.data(), *end = at + kBytes; at < end; at += sizeof(state)) {
    state = state * 6364136223846793005 + 1442695040888963407;
    std::memcpy(at, &state, sizeof(state));
  }
  CopyStridedOnCpu(to.data() + 3, from.data(), 1, {{kBytes, 1, 1}});
  EXPECT_EQ(std::memcmp(to.data() + 3, from.data(), kBytes), 0);

  for (const int64_t unit : {1, 2, 4, 8}) {
    const int64_t columns = unit == 2 ? 601 : 301, rows = kBytes / unit / columns;
    // A transpose, checked in its first, last and every 37th column.
    ForEachInstructionSet(Device::Cpu(), [&] {
      std::memset(to.data(), 0, to.size());
      CopyStridedOnCpu(to.data() + 8, from.data(), unit,
                       {{rows, unit, columns * unit}, {columns, rows * unit, unit}});
      const char *source = from.data(), *target = to.data() + 8;
      int64_t wrong = 0;
      for (int64_t j = 0; j < columns;
           j = j + 37 < columns || j == columns - 1 ? j + 37 : columns - 1) {
        for (int64_t i = 0; i < rows; ++i) {
          wrong += std::memcmp(target + (j * rows + i) * unit, source + (i * columns + j) * unit,
                               unit) != 0;
        }
      }
      EXPECT_EQ(wrong, 0) << unit;
    });
  }
}

TEST(CpuCopy, TransposesMatricesWithShortSides) {
  Random random(2);
  for (int trial = 0; trial < 240; ++trial) {
    const int64_t unit = 1 << trial % 3, side = 16 / unit;
    const int64_t longest = trial % 40 < 2 ? 20000 / unit : 40;
    const int64_t rows = random.Int(2, trial % 4 == 0 ? longest : side - 1);
    const int64_t columns = random.Int(2, trial % 4 == 1 ? longest : side - 1);
    const int64_t matrices = random.Int(1, rows * columns < 300 ? 20 : 2);
    const Dims shape = {matrices, rows, columns, unit};
    const Tensor from = random.Uniform(DataType::kUInt8, shape, 0, 255);
    const Tensor want = Transposing(shape, {0, 2, 1, 3}).Forward(from);
    const int64_t matrix = rows * columns * unit;
    ForEachInstructionSet(Device::Cpu(), [&] {
      std::vector<char> to(from.nbytes());
      CopyStridedOnCpu(
          to.data(), static_cast<const char*>(from.raw_data()), unit,
          {{rows, unit, columns * unit}, {columns, rows * unit, unit}, {matrices, matrix, matrix}});
      EXPECT_EQ(std::memcmp(to.data(), want.raw_data(), to.size()), 0) << ToString(shape);
    });
  }
}

TEST(CpuCopy, CopiesRowsOfEveryLengthAndNothingBetween) {
  ForEachInstructionSet(Device::Cpu(), [] {
    for (int64_t bytes = 0; bytes < 1200; bytes += bytes < 140 ? 1 : 97) {
      const int64_t pitch = bytes + 5;
      std::vector<char> from(3 * bytes + 1), to(3 * pitch), want(3 * pitch);
      for (int64_t i = 0; i < 3 * bytes; ++i) {
        want[i / bytes * pitch + i % bytes] = from[i] = static_cast<char>(i % 127 + 1);
      }
      CopyRows(to.data(), from.data(), bytes, {3, pitch, bytes}, /*stream=*/true);
      EXPECT_EQ(to, want) << bytes;
    }
  });
}

TEST_P(Move, SlicesAndScattersBack) {
  Random random(3);
  for (int i = 0; i < 24; ++i) {
    const Dims shape = random.Shape(1 + i % 3, 1, 20);
    Dims starts, ends, sizes;
    for (const int64_t size : shape) {
      starts.push_back(random.Int(0, size / 2));
      sizes.push_back(random.Int(i % 8 != 0, size - starts.back()));
      ends.push_back(starts.back() + sizes.back() - (i % 2) * (size + 1));
    }
    const Tensor x = random.Uniform(kSizedTypes[i % 4], shape, 1, 99);
    const Mapping slice = Slicing(sizes, starts);
    const Tensor y = slice.Forward(x), dx = slice.Backward(y, shape);
    const std::string args = ListArg("starts", starts) + ListArg("ends", ends);
    EXPECT_TRUE(Close(RunOp(device(), "Slice", {x}, args), y));
    EXPECT_TRUE(Close(RunOp(device(), "Slice", {x, List(starts), List(ends)}), y));
    EXPECT_TRUE(Close(RunOp(device(), "SliceGradient", {x, y}, args), dx));
    EXPECT_TRUE(Close(RunOp(device(), "SliceGradient", {x, List(starts), List(ends), y}), dx));
  }
  const Tensor no_rows(DataType::kFloat, {0, 4}), narrower(DataType::kFloat, {0, 2});
  EXPECT_TRUE(Close(
      RunOp(device(), "SliceGradient", {no_rows, List({0, 1}), List({-1, 3}), narrower}), no_rows));
}

TEST_P(Move, TilesAndExpandsAndSumsBack) {
  Random random(4);
  for (int i = 0; i < 30; ++i) {
    const int axis = random.Int(0, 2);
    const int64_t copies = random.Int(1, i % 2 ? 3 : 40);
    const Dims shape = random.Shape(3, i % 10 != 0, 6), thin = WithSize(shape, axis, 1);
    const DataType dtype = kNumberTypes[i % 6];

    const Mapping tile = {WithSize(shape, axis, shape[axis] * copies), [&](const Dims& at) {
                            return WithSize(at, axis, at[axis] % shape[axis]);
                          }};
    const std::string args = Format("tiles={} axis={}", copies, axis - 3);
    const Tensor x = random.Uniform(kSizedTypes[i % 4], shape, 0, 99);
    const Tensor dy = random.Uniform(dtype, tile.shape, -9, 9);
    EXPECT_TRUE(Close(RunOp(device(), "Tile", {x}, args), tile.Forward(x)));
    EXPECT_TRUE(Close(RunOp(device(), "TileGradient", {dy}, args), tile.Backward(dy, shape),
                      20 * Tolerance(dtype)));

    const Mapping expand = {Dims{2} + WithSize(shape, axis, copies),
                            [&](const Dims& at) { return WithSize(at.slice(1), axis, 0); }};
    const Tensor small = random.Uniform(kSizedTypes[i % 4], thin, 0, 99);
    const Tensor large = random.Uniform(dtype, expand.shape, -9, 9);
    const Tensor target = List(Dims{2} + WithSize({-1, 1, -1}, axis, copies));
    ForEachInstructionSet(device(), [&] {
      EXPECT_TRUE(Close(RunOp(device(), "Expand", {small, target}), expand.Forward(small)));
    });
    EXPECT_TRUE(Close(RunOp(device(), "ExpandGradient", {large, small}),
                      expand.Backward(large, thin), 20 * Tolerance(dtype)));
  }
}

TEST_P(Move, SplitsAndJoins) {
  const ScopedThreads threads(3);
  Random random(5);
  struct Case {
    int64_t rows, parts, max_size, inner;
  };
  int round = 0;
  for (const Case c : {Case{1, 27, 2, 16},
                       {301, 5, 40, 1},
                       {17, 150, 9, 3},
                       {1, 3, 9000, 2},
                       {0, 2, 3, 2},
                       {5, 1, 4, 4},
                       {6, 4, 3, 0},
                       {9, 140, 1, 4}}) {
    std::vector<int64_t> sizes(c.parts);
    int64_t total = 0;
    for (int64_t& size : sizes) total += size = random.Int(0, c.max_size);
    const Tensor x = random.Uniform(kSizedTypes[++round % 4], {c.rows, total, c.inner}, 0, 255);
    const Tensor split = Tensor::From<int64_t>({c.parts}, sizes).To(DataType::kInt32);
    const auto parts = OpRunner(device(), "Split", "axis=1", c.parts).Run({x, split});
    for (int64_t i = 0, begin = 0; i < c.parts; begin += sizes[i++]) {
      EXPECT_TRUE(Close(parts[i], Slicing({c.rows, sizes[i], c.inner}, {0, begin, 0}).Forward(x)));
    }
    OpRunner concat(device(), "Concat", "axis=-2", 2);
    const auto joined = concat.Run(parts);
    EXPECT_TRUE(Close(joined[0], x));
    EXPECT_TRUE(Close(joined[1], split));
    if (device().is_cpu()) {
      EXPECT_EQ(concat.AllocationsOfWarmRun(), 0);
    }
  }
}

TEST_P(Move, StacksAndUnstacks) {
  const Tensor a = Tensor::From<float>({2}, {1, 2}), b = Tensor::From<float>({2}, {3, 4});
  const Tensor both = RunOp(device(), "Concat", {a, b}, "axis=1 add_axis=1");
  EXPECT_TRUE(Close(both, Tensor::From<float>({2, 2}, {1, 3, 2, 4})));
  const auto parts = OpRunner(device(), "Split", "axis=1 add_axis=1", 2).Run({both});
  EXPECT_TRUE(Close(parts[0], a));
  EXPECT_TRUE(Close(parts[1], b));
}

TEST_P(Move, ReshapesAlsoInPlace) {
  struct Case {
    const char* type;
    const char* args;
    Dims shape;
  };
  const Tensor x = Random(6).Uniform(DataType::kInt16, {4, 1, 6}, 0, 99);
  for (const Case& c : {Case{"Alias", "", {4, 1, 6}},
                        {"Copy", "", {4, 1, 6}},
                        {"Reshape", "shape=[0,-1,2]", {4, 3, 2}},
                        {"Flatten", "", {4, 6}},
                        {"Flatten", "axis=3", {24, 1}},
                        {"FlattenToVec", "", {24}},
                        {"ExpandDims", "dims=[4,0]", {1, 4, 1, 6, 1}},
                        {"Squeeze", "dims=[1]", {4, 6}}}) {
    EXPECT_TRUE(Close(RunOp(device(), c.type, {x}, c.args), x.View(c.shape))) << c.type;
    EXPECT_TRUE(
        Close(OpRunner(device(), c.type, c.args).InPlace(0, 0).Run({x})[0], x.View(c.shape)));
  }
  EXPECT_TRUE(Close(RunOp(device(), "ResizeLike", {x, x.View({3, 8})}), x.View({3, 8})));
  EXPECT_TRUE(Close(RunOp(device(), "Shape", {x}, "axes=[2,0]"), List({6, 4})));
  EXPECT_TRUE(Close(RunOp(device(), "Size", {x}), List({24}).View({})));
}

TEST_P(Move, FollowsNewValuesOfHostInputs) {
  const Tensor x = Random(7).Uniform(DataType::kFloat, {6, 1});
  OpRunner reshape(device(), "Reshape", "", 2), slice(device(), "Slice"), tile(device(), "Tile"),
      back(device(), "SliceGradient"), expand(device(), "Expand"),
      split(device(), "Split", "axis=0", 2), sum(device(), "TileGradient");
  for (const int64_t n : {2, 3}) {
    const auto reshaped = reshape.Run({x, List({n, -1}, DataType::kInt32)});
    EXPECT_TRUE(Close(reshaped[0], x.View({n, 6 / n})));
    EXPECT_TRUE(Close(reshaped[1], List({6, 1}, DataType::kInt32)));
    const Tensor part = x.Slice(0, n, n + 2);
    EXPECT_TRUE(Close(slice.Run({x, List({n}), List({n + 2})})[0], part));
    EXPECT_TRUE(Close(back.Run({x, List({n}), List({n + 2}), part})[0],
                      Slicing({2, 1}, {n, 0}).Backward(part, {6, 1})));
    EXPECT_TRUE(Close(tile.Run({x, List({n}), List({1})})[0], x.Expand({6, n})));
    EXPECT_EQ(sum.Run({x, List({n})})[0].shape(), (Dims{6 / n, 1}));
    EXPECT_TRUE(Close(expand.Run({x, List({n})})[0], x.Expand({6, n})));
    EXPECT_TRUE(Close(split.Run({x, List({n, 6 - n})})[1], x.Slice(0, n, 6)));
  }
  for (OpRunner* runner : {&reshape, &slice, &back, &tile, &sum, &expand, &split}) {
    if (device().is_cpu()) {
      EXPECT_EQ(runner->AllocationsOfWarmRun(), 0);
    }
  }
}

TEST_P(Move, PrintsOneShortLine) {
  Workspace workspace;
  workspace.Feed("a\033b", Tensor::From<float>({3}, {1, 2.5, 3}).To(device()));
  const auto run = [&](const std::string& args) {
    CreateNet(workspace, "op { type: 'Print' input: 'a\\033b' " + args + "}", device());
  };
  EXPECT_TRUE(Refuses([&] { run("arg { name: 'to_file' i: 1 }"); }, "to_file"));

  OpRunner print(device(), "Print", "limit=2 every_n=2", 0);
  testing::internal::CaptureStderr();
  for (int i = 0; i < 2; ++i) print.Run({workspace.Fetch("a\033b")});
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "x0: float32 [3] 1 2.5 ...\n");

  run("");
  testing::internal::CaptureStderr();
  workspace.RunNet("");
  const std::string line = testing::internal::GetCapturedStderr();
  EXPECT_TRUE(line.ends_with("b: float32 [3] 1 2.5 3\n")) << line;
  EXPECT_EQ(line.find('\033'), line.npos);
}

TEST_P(Move, RefusesMistakes) {
  const Tensor x = Random(8).Uniform(DataType::kFloat, {4, 3});
  const auto refuses = [&](const char* type, const std::vector<Tensor>& inputs, const char* args,
                           const char* text, int outputs = 1) {
    EXPECT_TRUE(Refuses([&] { OpRunner(device(), type, args, outputs).Run(inputs); }, text))
        << args;
  };
  refuses("Reshape", {x}, "shape=[5,-1]", "do not fit shape [5, -1]");
  refuses("Reshape", {x}, "shape=[-1,-1]", "only one -1");
  refuses("Reshape", {x}, "", "either the argument");
  refuses("ResizeLike", {x, List({1})}, "", "as many elements");
  refuses("Squeeze", {x}, "dims=[1]", "needs size 1");
  refuses("ExpandDims", {x}, "dims=[3]", "too few dimensions");
  refuses("Transpose", {x}, "axes=[0,0]", "each dimension");
  refuses("Transpose", {x}, "axes=[0]", "each dimension");
  refuses("Slice", {x}, "starts=[3] ends=[1]", "no range");
  refuses("Slice", {x, List({0})}, "", "both be given");
  refuses("SliceGradient", {x, List({0}), List({2}), x}, "", "the slice is [2, 3]");
  refuses("Tile", {x}, "tiles=-1", "negative");
  refuses("Tile", {x}, "tiles=4611686018427387904", "");
  refuses("TileGradient", {x}, "tiles=3", "equal tiles");
  refuses("Expand", {x, List({4, 5})}, "", "[4, 5]");
  refuses("ExpandGradient", {x, x.View({1, 4, 3})}, "", "no expansion");
  refuses("Concat", {x, x.View({3, 4})}, "axis=1", "needs [4, 4]");
  refuses("Concat", {x, x}, "add_axis=1", "needs an axis");
  refuses("Split", {x}, "axis=0 split=[1,2]", "do not add up", 2);
  refuses("Split", {x}, "axis=0 split=[5,-1]", "do not add up", 2);
  refuses("Split", {x}, "axis=1", "no 2 equal parts", 2);
  refuses("Split", {x}, "axis=0 add_axis=1", "add_axis needs 1", 2);
}

}  // namespace
}  // namespace doppio::test
