#include <algorithm>
#include <cmath>

#include "doppio/core/registry.h"
#include "doppio/tests/support/support.h"

namespace doppio::test {
namespace {

using enum DataType;
using Doubles = std::vector<double>;

DOPPIO_DEVICE_SUITE(Vision);

// The references work in NCHW. This gives the same images, or filters, in NHWC if `last` is set.
Tensor Ordered(const Tensor& tensor, bool last) {
  Dims order = {0};
  for (int i = 2; i < tensor.rank(); ++i) order.push_back(i);
  return last ? tensor.Permute(order + Dims{1}).Clone() : tensor;
}

std::string OrderArg(bool last) { return last ? "order='NHWC' " : ""; }

std::string ListArg(const char* name, const Dims& values) {
  std::string text = ToString(values);
  std::erase(text, ' ');
  return Format("{}={} ", name, text);
}

// A random placement of windows on an image.
struct Windows {
  Windows(Random& random, int rank)
      : in(random.Shape(rank, 1, rank == 3 ? 4 : 7)),
        kernel(random.Shape(rank, 1, 3)),
        stride(random.Shape(rank, 1, 3)),
        dilation(rank, 1),
        before(random.Shape(rank, 0, 3)),
        after(random.Shape(rank, 0, 3)) {
    if (random.Int(0, 1)) after = before;
  }

  std::string Args() const {
    return ListArg("kernels", kernel) + ListArg("strides", stride) +
           ListArg("dilations", dilation) + ListArg("pads", before + after);
  }

  // Grows the image until a window fits, and returns the output's sides.
  Dims Fit() {
    Dims out;
    for (int i = 0; i < in.size(); ++i) {
      const int64_t needed = dilation[i] * (kernel[i] - 1) + 1 - before[i] - after[i];
      in[i] = std::max(in[i], needed);
      out.push_back((in[i] - needed) / stride[i] + 1);
    }
    return out;
  }

  // The pixel of `image` under element `tap` of window number `at` of `windows`, or -1.
  int64_t Pixel(const Dims& windows, const Dims& image, int64_t at, int64_t tap) const {
    int64_t pixel = 0, step = 1;
    for (int i = in.size() - 1; i >= 0; at /= windows[i], tap /= kernel[i], step *= image[i--]) {
      const int64_t along = at % windows[i] * stride[i] - before[i] + tap % kernel[i] * dilation[i];
      if (along < 0 || along >= image[i]) return -1;
      pixel += along * step;
    }
    return pixel;
  }

  Dims in, kernel, stride, dilation, before, after;
};

// `narrow` has a pixel for each window, and `wide` is what the windows lie on.
Doubles Convolved(const Windows& windows, const Dims& narrow, const Dims& wide, const Tensor& x,
                  const Tensor& w, int64_t groups, bool transposed) {
  const Doubles xs = Values(x), ws = Values(w);
  const int64_t taps = Product(windows.kernel), few = Product(narrow), many = Product(wide);
  const int64_t rows = w.size(0), columns = w.size(1), batch = x.size(0);
  Doubles y(batch * (transposed ? columns * groups * many : rows * few));
  for (int64_t i = 0; i < few * taps; ++i) {
    const int64_t pixel = windows.Pixel(narrow, wide, i / taps, i % taps);
    for (int64_t j = 0; pixel >= 0 && j < batch * rows * columns; ++j) {
      const int64_t n = j / columns / rows, row = j / columns % rows, column = j % columns;
      const int64_t a = (n * rows + row) * few + i / taps;
      const int64_t b = ((n * groups + row / (rows / groups)) * columns + column) * many + pixel;
      y[transposed ? b : a] += xs[transposed ? a : b] * ws[j % (rows * columns) * taps + i % taps];
    }
  }
  return y;
}

TEST_P(Vision, ConvolutionsMatchTheirDefinition) {
  Random random(1);
  for (int trial = 0; trial < 120; ++trial) {
    const bool transposed = trial % 2, last = random.Int(0, 1), has_bias = random.Int(0, 1);
    const int rank = trial % 5 < 3 ? 2 : trial % 5 == 3 ? 1 : 3;
    const int64_t groups = random.Int(1, 3), batch = random.Int(trial % 7 > 0, 2);
    const int64_t most = trial % 3 ? 3 : 9, channels = groups * random.Int(1, most),
                  filters = groups * random.Int(1, most);
    Windows windows(random, rank);
    Dims out, adjustments;
    if (!transposed) {
      windows.dilation = random.Shape(rank, 1, 2);
      out = windows.Fit();
    }
    for (int i = 0; transposed && i < rank; ++i) {
      adjustments.push_back(random.Int(0, windows.stride[i]));
      const int64_t rest =
          windows.kernel[i] + adjustments[i] - windows.before[i] - windows.after[i];
      windows.in[i] = std::max(windows.in[i], 2 - rest);
      out.push_back((windows.in[i] - 1) * windows.stride[i] + rest);
    }
    const Dims sides =
        transposed ? Dims{channels, filters / groups} : Dims{filters, channels / groups};
    const Tensor x = random.Uniform(kFloat, Dims{batch, channels} + windows.in),
                 w = random.Uniform(kFloat, sides + windows.kernel),
                 b = random.Uniform(kFloat, {filters});
    Doubles want = Convolved(windows, transposed ? windows.in : out, transposed ? out : windows.in,
                             x, w, groups, transposed);
    for (size_t i = 0; has_bias && i < want.size(); ++i)
      want[i] += b.data<float>()[i / Product(out) % filters];
    std::vector<Tensor> inputs = {Ordered(x, last), Ordered(w, last)};
    if (has_bias) inputs.push_back(b);
    const std::string args = windows.Args() + OrderArg(last) + Format("group={} ", groups) +
                             (transposed ? ListArg("adjs", adjustments) : "");
    ASSERT_TRUE(Close(RunOp(device(), transposed ? "ConvTranspose" : "Conv", inputs, args),
                      Ordered(MakeTensor(kFloat, Dims{batch, filters} + out, want), last), 1e-5))
        << args << ToString(x.shape()) << ToString(w.shape());
  }
}

TEST_P(Vision, PoolingMatchesItsDefinition) {
  ForEachInstructionSet(device(), [&] {
    Random random(2);
    for (int trial = 0; trial < 60; ++trial) {
      const bool is_max = trial % 3 == 0, counts_padding = trial % 3 == 1, last = random.Int(0, 1);
      Windows windows(random, trial % 4 < 2 ? 2 : trial % 4 == 2 ? 1 : 3);
      for (int i = 0; i < windows.in.size(); ++i) {
        windows.before[i] %= windows.kernel[i];
        windows.after[i] %= windows.kernel[i];
      }
      const Dims out = windows.Fit(),
                 planes = {random.Int(0, 2), random.Int(1, trial % 5 ? 9 : 70)};
      Tensor x = random.Uniform(kFloat, planes + windows.in, -2, 0);
      if (x.numel() > 0) x.mutable_data<float>()[random.Int(0, x.numel() - 1)] = NAN;
      Doubles want(Product(planes + out));
      for (int64_t i = 0; i < std::ssize(want); ++i) {
        double sum = 0, peak = -INFINITY, count = 0;
        for (int64_t tap = 0; tap < Product(windows.kernel); ++tap) {
          const int64_t pixel = windows.Pixel(out, windows.in, i % Product(out), tap);
          count += pixel >= 0 || counts_padding;
          if (pixel < 0) continue;
          const double value = x.data<float>()[i / Product(out) * Product(windows.in) + pixel];
          sum += value;
          peak = std::max(peak, value);
        }
        want[i] = is_max && !std::isnan(sum) ? peak : sum / count;
      }
      const std::string args =
          windows.Args() + OrderArg(last) + (counts_padding ? "count_include_pad=1" : "");
      ASSERT_TRUE(
          Close(RunOp(device(), is_max ? "MaxPool" : "AveragePool", {Ordered(x, last)}, args),
                Ordered(MakeTensor(kFloat, planes + out, want), last), is_max ? 0 : 1e-6))
          << args << ToString(x.shape());
    }
  });
}

TEST_P(Vision, LegacyPaddingDecidesTheWindows) {
  const Tensor x = MakeTensor(kFloat, {1, 1, 8}, {1, 2, 3, 4, 5, 6, 7, 8});
  const auto pooled = [&](const char* type, const char* args) {
    return Values(RunOp(device(), type, {x}, args));
  };
  EXPECT_EQ(pooled("MaxPool", "kernel=3 stride=2 legacy_pad=1"), (Doubles{3, 5, 7}));
  EXPECT_EQ(pooled("MaxPool", "kernel=4 stride=3 legacy_pad=2"), (Doubles{3, 6, 8}));
  EXPECT_EQ(pooled("AveragePool", "kernel=4 stride=3 legacy_pad=3"), (Doubles{2.5, 5.5, 7.5}));
  EXPECT_EQ(pooled("MaxPool", "kernel=2 stride=3 pad=1 legacy_pad=3"), (Doubles{1, 4, 7}));
  EXPECT_EQ(pooled("AveragePool", "global_pooling=1 kernel=0"), Doubles{4.5});
  // A stride beyond the kernel makes that padding negative.
  const Tensor w = MakeTensor(kFloat, {1, 1, 1}, {10});
  EXPECT_EQ(Values(RunOp(device(), "Conv", {x, w}, "stride=4 legacy_pad=2")), (Doubles{20, 60}));
}

TEST(VisionOnCpu, LongMeansDoNotDrift) {
  const Tensor x = MakeTensor(kFloat, {1, 1, 1, 1}, {0.1}).Expand({1, 512, 512, 16}).Clone();
  EXPECT_TRUE(Close(RunOp({}, "AveragePool", {x}, "global_pooling=1 order='NHWC'"),
                    MakeTensor(kFloat, {1, 1, 1, 16}, Doubles(16, 0.1)), 1e-7));
}

TEST_P(Vision, ChannelOperatorsMatchTheirFormulas) {
  Random random(3);
  for (int trial = 0; trial < 12; ++trial) {
    const bool last = trial % 2;
    const int64_t channels = trial % 4 ? random.Int(1, 9) : 16, side = trial == 5 ? 19 : 3;
    const Dims shape = {trial % 3, channels, side, side + 1};
    const int64_t pixels = side * (side + 1), size = trial == 7 ? 17 : 1 + trial % 3 * 2;
    const Tensor x = random.Uniform(kFloat, shape, -3, 3), a = random.Uniform(kFloat, {channels}),
                 b = random.Uniform(kFloat, {channels}),
                 v = random.Uniform(kFloat, {channels}, 1, 2);
    const Doubles xs = Values(x), as = Values(a), bs = Values(b), vs = Values(v);
    const auto expected = [&](const auto& formula) {
      Doubles want(xs.size());
      for (size_t i = 0; i < xs.size(); ++i) want[i] = formula(i, i / pixels % channels);
      return Ordered(MakeTensor(kFloat, shape, want), last);
    };
    const auto check = [&](const char* type, std::vector<Tensor> inputs, const auto& formula) {
      inputs.insert(inputs.begin(), Ordered(x, last));
      OpRunner runner(device(), type, OrderArg(last));
      if (trial % 4 < 2) runner.InPlace(0, 0);
      EXPECT_TRUE(Close(runner.Run(inputs)[0], expected(formula), 1e-5)) << type << trial;
    };
    check("AffineChannel", {a, b}, [&](int64_t i, int64_t c) { return xs[i] * as[c] + bs[c]; });
    check("PRelu", {a}, [&](int64_t i, int64_t c) { return xs[i] * (xs[i] < 0 ? as[c] : 1); });
    check("PRelu", {a.Slice(0, 0, 1)},
          [&](int64_t i, int64_t) { return xs[i] * (xs[i] < 0 ? as[0] : 1); });
    check("InstanceNorm", {a, b}, [&](int64_t i, int64_t c) {
      double mean = 0, variance = 0;
      const double* plane = &xs[i / pixels * pixels];
      for (int64_t p = 0; p < pixels; ++p) mean += plane[p] / pixels;
      for (int64_t p = 0; p < pixels; ++p) variance += std::pow(plane[p] - mean, 2) / pixels;
      return (xs[i] - mean) / std::sqrt(variance + 1e-5) * as[c] + bs[c];
    });
    EXPECT_TRUE(Close(RunOp(device(), "SpatialBN", {Ordered(x, last), a, b, a, v},
                            OrderArg(last) + "is_test=1 epsilon=0.5"),
                      expected([&](int64_t i, int64_t c) {
                        return (xs[i] - as[c]) / std::sqrt(vs[c] + 0.5) * as[c] + bs[c];
                      }),
                      1e-5));

    const auto scale = [&](int64_t i, int64_t c) {
      double sum = 0;
      for (int64_t k = 0; k < channels; ++k)
        sum += std::abs(k - c) <= size / 2 ? std::pow(xs[i + (k - c) * pixels], 2) : 0;
      return 2 + 0.5 / size * sum;
    };
    const std::string args = OrderArg(last) + Format("size={} alpha=0.5 beta=0.75 bias=2.0", size);
    const std::vector<Tensor> got = OpRunner(device(), "LRN", args, 2).Run({Ordered(x, last)});
    const auto normalized = [&](int64_t i, int64_t c) {
      return xs[i] / std::pow(scale(i, c), 0.75);
    };
    EXPECT_TRUE(Close(got[0], expected(normalized), 1e-5)) << args;
    EXPECT_TRUE(Close(got[1], expected(scale), 1e-5)) << args;
  }
}

TEST_P(Vision, InstanceNormSurvivesALargeMean) {
  const Tensor x = MakeTensor(kFloat, {1, 1, 2}, {1e7 - 2, 1e7 + 2}),
               one = MakeTensor(kFloat, {1}, {1});
  const std::vector<Tensor> got =
      OpRunner(device(), "InstanceNorm", "epsilon=0.0", 3).Run({x, one, one});
  EXPECT_EQ(Values(got[0]), (Doubles{0, 2}));
  EXPECT_TRUE(Close(got[1], MakeTensor(kFloat, {1, 1}, {1e7})));
  EXPECT_EQ(Values(got[2]), Doubles{0.5});
}

TEST_P(Vision, PixelsMoveToTheirPlaces) {
  const Tensor x = MakeTensor(kFloat, {1, 1, 2, 3}, {1, 2, 3, 4, 5, 6});
  for (const bool last : {false, true}) {
    const auto check = [&](const char* type, const char* args, const Dims& sides,
                           const Doubles& want) {
      // Each of two channels of two images is the same.
      EXPECT_TRUE(Close(
          RunOp(device(), type, {Ordered(x.Expand({2, 2, 2, 3}), last)}, OrderArg(last) + args),
          Ordered(MakeTensor(kFloat, Dims{1, 1} + sides, want).Expand(Dims{2, 2} + sides), last)))
          << args;
    };
    check("PadImage", "pads=[1,0,0,1] value=9.0", {3, 4}, {9, 9, 9, 9, 1, 2, 3, 9, 4, 5, 6, 9});
    check("PadImage", "pads=[-1,2,0,1] mode='reflect'", {1, 6}, {6, 5, 4, 5, 6, 5});
    check("PadImage", "pads=[0,1,1,-2] mode='edge'", {3, 2}, {1, 1, 4, 4, 4, 4});
    check("ResizeNearest", "height_scale=0.5 width_scale=1.7", {1, 5}, {1, 1, 2, 2, 3});
    EXPECT_EQ(Values(RunOp(device(), "ChannelShuffle", {Ordered(x.View({1, 6, 1}), last)},
                           OrderArg(last) + "group=2")),
              (Doubles{1, 4, 2, 5, 3, 6}));
  }
  OpRunner resize(device(), "ResizeNearest");
  EXPECT_EQ(Values(resize.Run({x, MakeTensor(kFloat, {2}, {1, 0.4})})[0]), (Doubles{1, 4}));
  EXPECT_EQ(Values(resize.Run({x, MakeTensor(kFloat, {2}, {2, 0.4})})[0]), (Doubles{1, 1, 4, 4}));
  const Tensor images = Random(4).Uniform(kInt32, {2, 3, 4, 5}, 0, 99);
  EXPECT_TRUE(Close(RunOp(device(), "NCHW2NHWC", {images}), Ordered(images, true)));
  EXPECT_TRUE(Close(RunOp(device(), "NHWC2NCHW", {Ordered(images, true)}), images));
}

TEST_P(Vision, AConvolutionOfNoChannelsIsItsBias) {
  const Tensor y = RunOp(device(), "Conv",
                         {Tensor(kFloat, {1, 0, 1, 2}), Tensor(kFloat, {2, 0, 1, 1}),
                          MakeTensor(kFloat, {2}, {3, 4})});
  EXPECT_EQ(Values(y), (Doubles{3, 3, 4, 4}));
}

TEST_P(Vision, MistakesAreRefused) {
  const Tensor x = Random(5).Uniform(kFloat, {1, 4, 5, 5}),
               w = Random(6).Uniform(kFloat, {1, 4, 3, 3});
  const Tensor four = MakeTensor(kFloat, {4}, {1, 1, 1, 1});
  const auto refuses = [&](const char* type, const std::vector<Tensor>& inputs, const char* args,
                           const char* text) {
    EXPECT_TRUE(Refuses([&] { RunOp(device(), type, inputs, args); }, text)) << type << " " << args;
  };
  refuses("Conv", {x, w}, "kernel=2", "the kernel is [2, 2], but the filter's is [3, 3]");
  refuses("Conv", {x, w}, "order='NHWC'", "needs 3 channels");
  refuses("Conv", {x, w}, "group=0", "\"group\" is 0");
  refuses("Conv", {x, w}, "pad_t=1", "\"pad_t\" needs \"pad_l\"");
  refuses("Conv", {x, w}, "stride=1 strides=[2,2]", "disagree");
  refuses("Conv", {x, w}, "pad=9223372036854775807", "must be 0 to");
  refuses("Conv", {x, w}, "pad=1 legacy_pad=2", "pads are given too");
  refuses("Conv", {x, w}, "dilation=3", "the window spans 7, but the image is only 5");
  refuses("Conv", {x, w, four}, "", "bias");
  refuses("Conv", {x.To(kDouble), w}, "", "float32");
  refuses("ConvTranspose", {x, w.View({4, 1, 3, 3})}, "pad=4", "leaves nothing");
  refuses("ConvTranspose", {x, w.View({4, 1, 3, 3})}, "dilation=2", "only Conv");
  refuses("MaxPool", {x}, "", "is needed");
  refuses("MaxPool", {x}, "kernel=2 stride=0", "\"stride\" is 0");
  refuses("AveragePool", {x}, "kernel=2 pad=2", "less than the kernel");
  refuses("SpatialBN", {x, four, four, four, four}, "", "training");
  refuses("PRelu", {x, four.Slice(0, 0, 3)}, "", "needs [4] or [1]");
  refuses("LRN", {x}, "size=4", "odd");
  refuses("PadImage", {x}, "pad=5 mode='reflect'", "too small");
  refuses("ResizeNearest", {x}, "width_scale=1e30", "under 2^31");
  refuses("ChannelShuffle", {x}, "group=3", "divide the 4 channels");
}

TEST_P(Vision, EveryOperatorIsDocumentedAndRunsOnThisDevice) {
  for (const char* name : {"AffineChannel", "AveragePool", "ChannelShuffle", "Conv",
                           "ConvTranspose", "InstanceNorm", "LRN", "MaxPool", "NCHW2NHWC",
                           "NHWC2NCHW", "PRelu", "PadImage", "ResizeNearest", "SpatialBN"}) {
    const OperatorEntry& entry = FindOperator(name);
    EXPECT_TRUE(device().is_cpu() || entry.cuda) << name;
    EXPECT_NE(entry.schema.doc(), "");
    EXPECT_EQ(std::ranges::count(entry.schema.args(), "", &Schema::Arg::doc), 0) << name;
    EXPECT_EQ(entry.schema.differentiation(), Schema::Differentiation::kNone) << name;
  }
}

// oneDNN allocates a few small objects in each call, so Conv, ConvTranspose and LRN are not here.
TEST(VisionOnCpu, OurOwnKernelsAllocateNothingWhenWarm) {
  const ScopedThreads threads(1);
  const Tensor x = Random(6).Uniform(kFloat, {2, 4, 5, 6}),
               c = Random(7).Uniform(kFloat, {4}, 1, 2);
  const std::vector<std::tuple<const char*, const char*, int>> cases = {
      {"AffineChannel", "", 2},
      {"AveragePool", "kernel=2", 0},
      {"ChannelShuffle", "group=2", 0},
      {"InstanceNorm", "", 2},
      {"MaxPool", "kernel=2", 0},
      {"NCHW2NHWC", "", 0},
      {"PRelu", "", 1},
      {"PadImage", "pad=1", 0},
      {"ResizeNearest", "", 0},
      {"SpatialBN", "is_test=1", 4}};
  for (const auto& [type, args, parameters] : cases) {
    std::vector<Tensor> inputs(1 + parameters, c);
    inputs[0] = x;
    OpRunner runner({}, type, args);
    runner.Run(inputs);
    EXPECT_EQ(runner.AllocationsOfWarmRun(), 0) << type;
  }
}

}  // namespace
}  // namespace doppio::test
