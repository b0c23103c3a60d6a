#include <algorithm>
#include <cmath>
#include <cstring>
#include <thread>

#include "doppio/core/predictor.h"
#include "doppio/tests/support/nets.h"
#include "doppio/tests/support/support.h"

namespace doppio::test {
namespace {

using enum DataType;
using Names = std::vector<std::string>;

// A net that reads "x", and its weights.
struct Model {
  Predictor Make(Device device, bool optimize = true) const {
    PredictorOptions options = {{device, {}}};
    options.optimize = optimize;
    return {MakeNet(lines), weights, {"x"}, outputs, options};
  }

  // Adds a weight, and returns its name.
  std::string Weight(const Dims& shape, double low = -1, double high = 1) {
    weights.emplace_back(Format("w{}", weights.size()), random.Uniform(kFloat, shape, low, high));
    return weights.back().first;
  }

  // Expects the results of the net as it is written, and returns the types of what ran.
  Names Check(Device device, const Tensor& x) const {
    std::vector<Tensor> got;
    Names types;
    for (const OperatorProfile& ran : Make(device).Profile({{"x", x}}, got))
      types.push_back(ran.type);
    const std::vector<Tensor> want = Make(Device::Cpu(), false).Run({{"x", x}});
    for (size_t i = 0; i < want.size(); ++i)
      EXPECT_TRUE(Close(got[i], want[i], 1e-4)) << outputs[i] << testing::PrintToString(lines);
    return types;
  }

  Random random;
  Names lines = {};
  NamedTensors weights = {};
  Names outputs = {};
};

// Adds random layers that all keep the image's size, often in place.
class RandomNet {
 public:
  RandomNet(int seed, bool last) : model_{Random(seed)}, last_(last) {}

  Model Make(int layers) && {
    images_ = {{"x", 3}};
    Convolve(images_[0], Int(1, 20));
    while (layers-- > 0) AddLayer(Int(0, 2) ? images_.back() : Any());
    model_.outputs = {images_.back().name};
    if (const Image other = Any(); other.name != images_.back().name && other.name != "x")
      model_.outputs.push_back(other.name);
    return std::move(model_);
  }

 private:
  struct Image {
    std::string name;
    int64_t channels;
  };

  int64_t Int(int64_t low, int64_t high) { return model_.random.Int(low, high); }
  Image Any() { return images_[Int(0, std::ssize(images_) - 1)]; }
  std::string New(int64_t channels) {
    return images_.emplace_back(Format("v{}", images_.size()), channels).name;
  }
  std::string Output(const Image& x) {
    return x.name != "x" && Int(0, 1) ? x.name : New(x.channels);
  }
  void Add(const std::string& line) {
    model_.lines.push_back(line + (last_ ? " order='NHWC'" : ""));
  }

  // NOLINTNEXTLINE(performance-unnecessary-value-param): it adds images, which may move this one
  void Convolve(Image x, int64_t filters) {
    const int64_t groups = filters == x.channels && Int(0, 1) ? filters : 1, pad = Int(0, 1);
    const bool transposed = Int(0, 4) == 0;
    Dims shape = {transposed ? x.channels : filters, 2 * pad + 1, 2 * pad + 1};
    shape.insert(last_ ? 3 : 1, (transposed ? filters : x.channels) / groups);
    const double bound = 1 / std::sqrt(Product(shape) / filters);
    std::string weights = model_.Weight(shape, -bound, bound);
    if (Int(0, 1)) weights += "," + model_.Weight({filters});
    Add(Format("Conv{} {},{} {} pad={} group={}", transposed ? "Transpose" : "", x.name, weights,
               New(filters), pad, groups));
  }

  void AddLayer(Image x) {
    const Dims c = {x.channels};
    Image other = Any();
    switch (Int(0, 11)) {
      case 0:
        return Convolve(x, Int(1, 20));
      case 1:
        Convolve(x, x.channels);
        other = images_.back();
        if (Int(0, 1)) std::swap(x, other);
        return Add(Format("{} {},{} {}", Int(0, 1) ? "Sum" : "Add", x.name, other.name, Output(x)));
      case 2: {
        const std::string terms = model_.Weight(c), variance = model_.Weight(c, 1, 2);
        return Add(Format("SpatialBN {0},{1},{2},{2},{3} {4} is_test=1", x.name, model_.Weight(c),
                          terms, variance, Output(x)));
      }
      case 3:
        return Add(Format("{} {},{} {} broadcast=1 axis={}", Int(0, 1) ? "Mul" : "Add", x.name,
                          model_.Weight(c), Output(x), last_ ? 3 : 1));
      case 4:
        return Add(
            Format("Mul {},{} {}", x.name, model_.Weight(last_ ? c : c + Dims{1, 1}), Output(x)));
      case 5:
        return Add(Format("Relu {} {}", x.name, Output(x)));
      case 6:
        return Add(Int(0, 1) ? Format("LeakyRelu {} {} alpha=0.3", x.name, Output(x))
                             : Format("Clip {} {} min=-0.2 max=0.4", x.name, Output(x)));
      case 7:
        return Add(Format("{}Pool {} {} kernel=3 pad=1", Int(0, 1) ? "Max" : "Average", x.name,
                          New(x.channels)));
      case 8:
        return Add(Format("Concat {0},{1} {2},{2}_sizes", x.name, other.name,
                          New(x.channels + other.channels)));
      case 9: {
        if (x.channels % 2) return Add(Format("Dropout {} {} is_test=1", x.name, Output(x)));
        const std::string shuffled = New(x.channels), half = New(x.channels / 2);
        Add(Format("ChannelShuffle {} {} group=2", x.name, shuffled));
        return Add(Format("Split {} {},{}", shuffled, half, New(x.channels / 2)));
      }
      case 10:
        return Add(Format("LRN {} {} size=5 alpha=0.5 beta=0.75", x.name, New(x.channels)));
      default:  // which no region takes
        return Add(Format("Tanh {} {}", x.name, Output(x)));
    }
  }

  Model model_;
  bool last_;
  std::vector<Image> images_;
};

// A ResNet's block with 40 channels, in place as the published nets are.
Model Block() {
  Model m = {Random(1)};
  const Dims c = {40};
  const std::string moments = m.Weight(c) + "," + m.Weight(c, 1, 2);
  m.lines = {
      Format("Conv x,{} a pad=1", m.Weight({40, 3, 3, 3})),
      Format("SpatialBN a,{0},{0},{1} b is_test=1", m.Weight(c), moments),
      Format("Mul b,{} t broadcast=1 axis=1", m.Weight(c)),
      Format("Add t,{} b broadcast=1 axis=1", m.Weight(c)),
      "Relu b b",
      Format("Conv b,{},{} y pad=1", m.Weight({40, 40, 3, 3}, -0.1, 0.1), m.Weight(c)),
      "Sum y,b y",
      "Relu y y",
  };
  m.outputs = {"y"};
  return m;
}

bool HaveSameBits(const Tensor& a, const Tensor& b) {
  return a.type() == b.type() && std::memcmp(a.raw_data(), b.raw_data(), a.nbytes()) == 0;
}

DOPPIO_DEVICE_SUITE(VisionFusions);

TEST_P(VisionFusions, RandomNetsGiveWhatTheyGiveAsWritten) {
  for (int seed = 0; seed < 40; ++seed) {
    const bool last = seed % 3 == 0;
    Dims shape = {seed % 4, 4, 5};
    shape.insert(last ? 3 : 1, 3);
    RandomNet(seed, last).Make(14).Check(device(), Random(seed).Uniform(kFloat, shape));
  }
}

TEST_P(VisionFusions, ABlockIsOneRegionOrTwoConvolutions) {
  EXPECT_EQ(Block().Check(device(), Random(2).Uniform(kFloat, {3, 3, 5, 6})),
            (device().is_cpu() ? Names{"ImageRegion"} : Names{"FusedConv", "FusedConv"}));
}

TEST_P(VisionFusions, NaNSurvivesAndZerosArePositive) {
  Model m = {
      Random(3), {"Conv x,w y", "Relu y y"}, {{"w", MakeTensor(kFloat, {1, 1, 1}, {1})}}, {"y"}};
  const Tensor x = MakeTensor(kFloat, {1, 1, 6}, {NAN, -1, 1e-37, -1e-37, INFINITY, -3e38});
  const Tensor y = m.Make(device()).Run({{"x", x}})[0];
  EXPECT_TRUE(Close(y, MakeTensor(kFloat, {1, 1, 6}, {NAN, 0, 1e-37, 0, INFINITY, 0})));
  EXPECT_FALSE(std::signbit(Values(y)[1]));
}

TEST_P(VisionFusions, TakeEveryPadding) {
  for (const char* layer :
       {"Conv x,w0 y pads=[3,0,1,4] stride=2", "Conv x,w0 y stride=5 legacy_pad=2",
        "ConvTranspose x,w0 y stride=2 adj=1", "ConvTranspose x,w0 y pad=2"}) {
    Model m = {Random(4), {layer, "AffineChannel y,w1,w1 y", "Relu y y"}, {}, {"y"}};
    m.Weight({3, 3, 2, 2});
    m.Weight({3});
    m.Check(device(), Random(5).Uniform(kFloat, {2, 3, 5, 10}));
  }
}

TEST_P(VisionFusions, LeaveWhatTheyCannotDoToTheOperators) {
  const Tensor x = Random(6).Uniform(kFloat, {2, 3, 3, 3});
  // A sum that broadcasts, a factor along the width, and a net that overwrites its input.
  for (const Names& lines :
       {Names{"Conv x,w0 a", "MaxPool a b kernel=3", "Add a,b y"},
        Names{"Conv x,w0 a", "Mul a,w1 y"}, Names{"Conv x,w0 a", "Sum x,a x", "Tanh x y"}}) {
    Model m = {Random(7), lines, {}, {"y"}};
    m.Weight({3, 3, 1, 1});
    m.Weight({3});
    m.Check(device(), x);
  }
  const Predictor predictor = Block().Make(device());
  EXPECT_TRUE(
      Refuses([&] { predictor.Run({{"x", x.View({1, 6, 3, 3})}}); }, "op 0 (Conv): filter"));
  EXPECT_EQ(predictor.Run({{"x", x}})[0].shape(), (Dims{2, 40, 3, 3}));
}

// A region that declines runs its operators. Here they would overflow, and the folded filter does
// not.
TEST(VisionRegions, ServeEveryKindOfLayer) {
  const auto one = [](double value) { return MakeTensor(kFloat, {1, 1, 1, 1}, {value}); };
  const Model m = {
      Random(8),
      {"Conv x,big a", "Mul a,small a", "Concat a,a b,sizes", "ChannelShuffle b c group=2",
       "Split c d,e", "Dropout d d,mask is_test=1", "MaxPool d f kernel=1",
       "AveragePool e g global_pooling=1", "LRN g h,scale size=1", "ConvTranspose f,one i",
       "Add h,i y", "Clip y y min=0.0"},
      {{"big", one(0x1p100)}, {"small", one(0x1p-100)}, {"one", one(1)}},
      {"y"}};
  EXPECT_EQ(Values(m.Make({}).Run({{"x", one(0x1p50)}})[0]), std::vector<double>{0x1p51});
  EXPECT_EQ(Values(m.Make({}, false).Run({{"x", one(0x1p50)}})[0])[0], INFINITY);
}

// Images this large, with this many channels, take Winograd's form. Sums of small whole numbers
// are exact in both forms.
TEST(VisionRegions, WinogradsFormIsExactForWholeNumbers) {
  ForEachInstructionSet({}, [] {
    Random random(10);
    for (int trial = 0; trial < 8; ++trial) {
      const bool last = trial % 2;
      const int64_t channels = random.Int(16, 37), filters = random.Int(16, 37);
      const auto whole = [&](Dims shape, int64_t count) {
        shape.insert(last ? 3 : 1, count);
        return random.Uniform(kInt32, shape, -9, 9).To(kFloat);
      };
      const std::string args =
          Format("pads=[{},1,2,{}] order='{}'", trial % 3, trial / 2, last ? "NHWC" : "NCHW");
      const Model m = {random,
                       {"Conv x,w a " + args, "Conv x,v,b y " + args, "Sum y,a y",
                        trial % 4 < 2 ? "Relu y y" : "Clip y y max=50.0"},
                       {{"w", whole({filters, 3, 3}, channels)},
                        {"v", whole({filters, 3, 3}, channels)},
                        {"b", random.Uniform(kInt32, {filters}, -9, 9).To(kFloat)}},
                       {"y"}};
      Tensor x = whole({1, random.Int(8, 26), random.Int(8, 26)}, channels);
      x.mutable_data<float>()[random.Int(0, x.numel() - 1)] = NAN;
      EXPECT_TRUE(Close(m.Make({}).Run({{"x", x}})[0], m.Make({}, false).Run({{"x", x}})[0]))
          << args << ToString(x.shape());
    }
  });
}

TEST(VisionRegions, WinogradsFormIsAsAccurateAsTheDirectSum) {
  constexpr int64_t kChannels = 128, kFilters = 16, kSide = 10, kOut = kSide - 2;
  Model m = {Random(11), {"Conv x,w0 y"}, {}, {"y"}};
  m.Weight({kFilters, kChannels, 3, 3});
  const Tensor x = m.random.Uniform(kFloat, {1, kChannels, kSide, kSide}, 0, 1);
  const std::vector<double> xs = Values(x), ws = Values(m.weights[0].second);
  const std::vector<double> winograd = Values(m.Make({}).Run({{"x", x}})[0]),
                            direct = Values(m.Make({}, false).Run({{"x", x}})[0]);
  double winograd_error = 0, direct_error = 0;
  for (size_t i = 0; i < direct.size(); ++i) {
    double sum = 0;
    for (int64_t k = 0; k < kChannels * 9; ++k) {
      sum += ws[i / (kOut * kOut) * kChannels * 9 + k] *
             xs[(k / 9 * kSide + i / kOut % kOut + k / 3 % 3) * kSide + i % kOut + k % 3];
    }
    winograd_error += std::pow(winograd[i] - sum, 2);
    direct_error += std::pow(direct[i] - sum, 2);
  }
  EXPECT_NE(winograd, direct);
  EXPECT_LE(winograd_error, direct_error);
}

TEST(VisionRegions, BitsDependOnNeitherThreadsNorBatch) {
  const Tensor x = Random(9).Uniform(kFloat, {4, 3, 21, 19});
  for (const bool optimize : {true, false}) {
    const auto run = [&](int count, const Tensor& images) {
      const ScopedThreads threads(count);
      return Block().Make({}, optimize).Run({{"x", images}})[0];
    };
    const Tensor one = run(1, x);
    EXPECT_TRUE(HaveSameBits(one, run(3, x)));
    EXPECT_TRUE(!optimize || HaveSameBits(one.Slice(0, 1, 2), run(2, x.Slice(0, 1, 2))));
  }
}

TEST(VisionRegions, ServeManyCallersWithChangingShapes) {
  const Predictor shared = Block().Make({}), written = Block().Make({}, false);
  std::vector<std::jthread> callers;
  callers.reserve(3);
  for (int caller = 0; caller < 3; ++caller) {
    callers.emplace_back([&, caller] {
      Random random(caller);
      for (int call = 0; call < 12; ++call) {
        const NamedTensors x = {
            {"x", random.Uniform(kFloat, {call % 3, 3, 2, 1 + (call + 5 * caller) % 18})}};
        EXPECT_TRUE(Close(shared.Run(x)[0], written.Run(x)[0], 1e-4));
      }
    });
  }
}

}  // namespace
}  // namespace doppio::test
