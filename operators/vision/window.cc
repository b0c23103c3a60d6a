#include "doppio/operators/vision/window.h"

#include <algorithm>
#include <array>

#include "doppio/utils/text.h"

namespace doppio::vision {
namespace {

// The product of two sizes this large, and sums of a few such, do not overflow.
constexpr int64_t kMaxSize = 1 << 30;

enum LegacyPad { kExplicit, kValid, kSame, kCaffePooling };

// Caffe2 spells each setting in three ways: one value for all axes, a list, and a value for each
// axis or side of a 2-D image.
struct Setting {
  const char* all;
  const char* list;
  std::array<const char*, 4> parts;
  int per_axis;
  const char* doc;
};

constexpr Setting kKernel = {
    "kernel", "kernels", {"kernel_h", "kernel_w"}, 1, "The window's size along each axis."};
constexpr Setting kStride = {
    "stride", "strides", {"stride_h", "stride_w"}, 1, "The step between windows; 1 by default."};
constexpr Setting kDilation = {
    "dilation",
    "dilations",
    {"dilation_h", "dilation_w"},
    1,
    "The step between a window's elements: 1 unless Conv is given another."};
constexpr Setting kAdjustment = {
    "adj", "adjs", {"adj_h", "adj_w"}, 1, "Is added to the output's size; 0 by default."};
constexpr Setting kPad = {"pad",
                          "pads",
                          {"pad_t", "pad_l", "pad_b", "pad_r"},
                          2,
                          "The padding before each axis, and then after each; 0 by default."};

std::span<const char* const> Parts(const Setting& setting) {
  return std::span(setting.parts).first(2 * setting.per_axis);
}

void Declare(Schema& schema, std::initializer_list<Setting> settings) {
  for (const Setting& setting : settings) {
    schema.OptionalArg(setting.list, ArgType::kInts, setting.doc);
    schema.OptionalArg(setting.all, ArgType::kInt, Format("One value for all `{}`.", setting.list));
    for (const char* part : Parts(setting))
      schema.OptionalArg(part, ArgType::kInt, Format("One of `{}`, in 2-D.", setting.list));
  }
}

// Empty if the net does not give it.
Dims Read(const Arguments& args, const Setting& setting, int rank, int64_t least) {
  const int count = rank * setting.per_axis;
  Dims values;
  const char* source = nullptr;
  const auto take = [&](const char* name, std::span<const int64_t> given) {
    DOPPIO_ENFORCE(std::ssize(given) == count, "{} gives {} values, but a {}-D image needs {}",
                   Quote(name), given.size(), rank, count);
    for (const int64_t value : given) {
      DOPPIO_ENFORCE(value >= least && value <= kMaxSize, "{} is {}, but must be {} to {}",
                     Quote(name), value, least, kMaxSize);
    }
    DOPPIO_ENFORCE(!source || values == Dims(given), "the arguments {} and {} disagree",
                   Quote(source), Quote(name));
    values = Dims(given);
    source = name;
  };
  if (!args.Ints(setting.list).empty()) take(setting.list, args.Ints(setting.list));
  if (args.Has(setting.all)) take(setting.all, Dims(count, args.Int(setting.all)));
  const auto parts = Parts(setting);
  const auto given = std::ranges::find_if(parts, [&](const char* part) { return args.Has(part); });
  if (given == parts.end()) return values;
  Dims each;
  for (const char* part : parts) {
    DOPPIO_ENFORCE(args.Has(part), "the argument {} needs {} too", Quote(*given), Quote(part));
    each.push_back(args.Int(part));
  }
  take(*given, each);
  return values;
}

// Sets `member` of each axis, from the values that start at `first`, if there are any.
void Set(Window& window, int64_t Axis::* member, const Dims& values, int first = 0) {
  for (int i = 0; i < window.rank && !values.empty(); ++i)
    window.axes[kMaxAxes - window.rank + i].*member = values[first + i];
}

Dims ShapeOf(const Window& window, int64_t channels, int64_t Axis::* size) {
  Dims shape = Dims{window.batch} + window.Each(size);
  shape.insert(window.channels_last ? shape.size() : 1, channels);
  return shape;
}

void ReadPads(const Arguments& args, Window& window, int64_t least) {
  const Dims pads = Read(args, kPad, window.rank, least);
  Set(window, &Axis::before, pads);
  Set(window, &Axis::after, pads, window.rank);
}

bool IsPadded(const Window& window) {
  return std::ranges::any_of(window.axes, [](const Axis& a) { return a.before || a.after; });
}

LegacyPad ReadStridesAndPads(const Arguments& args, Window& window) {
  Set(window, &Axis::stride, Read(args, kStride, window.rank, 1));
  ReadPads(args, window, 0);
  const int64_t legacy = args.Int("legacy_pad");
  const int64_t most = window.transposed ? kSame : kCaffePooling;
  DOPPIO_ENFORCE(legacy >= 0 && legacy <= most, "\"legacy_pad\" is {}, but must be 0 to {}", legacy,
                 most);
  DOPPIO_ENFORCE((legacy != kValid && legacy != kSame) || !IsPadded(window),
                 "\"legacy_pad\" is {}, which decides the padding, but pads are given too", legacy);
  return static_cast<LegacyPad>(legacy);
}

// Counts the windows along each axis.
void Slide(Window& window, LegacyPad legacy) {
  for (Axis& axis : window.axes) {
    const int64_t room = axis.in + axis.before + axis.after - axis.extent();
    if (legacy == kSame) {
      DOPPIO_ENFORCE(axis.dilation == 1, "\"legacy_pad\" is 2, which allows no dilation");
      axis.out = CeilDiv(axis.in, axis.stride);
      axis.before = ((axis.out - 1) * axis.stride + axis.kernel - axis.in) / 2;
    } else if (legacy == kCaffePooling) {
      axis.out = (axis.in + 2 * axis.before - axis.kernel + 2 * axis.stride - 1) / axis.stride;
      if (axis.before > 0 && (axis.out - 1) * axis.stride >= axis.in + axis.before) --axis.out;
    } else {
      axis.out = room < 0 ? 0 : room / axis.stride + 1;
    }
    DOPPIO_ENFORCE(axis.out > 0, "the window spans {}, but the image is only {} with its padding",
                   axis.extent(), room + axis.extent());
    axis.after = (axis.out - 1) * axis.stride + axis.extent() - axis.in - axis.before;
  }
}

void SlideBack(const Arguments& args, Window& window) {
  const Dims adjustments = Read(args, kAdjustment, window.rank, 0);
  for (int i = 0; i < window.rank; ++i) {
    Axis& axis = window.axes[kMaxAxes - window.rank + i];
    const int64_t adjustment = adjustments.empty() ? 0 : adjustments[i];
    DOPPIO_ENFORCE(adjustment <= axis.stride, "\"adj\" is {}, but must not exceed the stride, {}",
                   adjustment, axis.stride);
    axis.after -= adjustment;
    axis.out = (axis.in - 1) * axis.stride + axis.kernel - axis.before - axis.after;
    DOPPIO_ENFORCE(axis.out > 0, "the padding leaves nothing of the output");
  }
}

Schema& LegacyPadArg(Schema& schema) {
  return schema.IntArg("legacy_pad", 0,
                       "1 is no padding; 2 pads so that the output's size is the input's over the "
                       "stride; 3 rounds the output's size up, as Caffe's pooling does.");
}

void RefuseDilation(const Arguments& args, int rank) {
  for (const int64_t dilation : Read(args, kDilation, rank, 1))
    DOPPIO_ENFORCE(dilation == 1, "the dilation is {}, but only Conv allows more than 1", dilation);
}

}  // namespace

Dims Window::Each(int64_t Axis::* member) const {
  Dims values;
  for (int i = kMaxAxes - rank; i < kMaxAxes; ++i) values.push_back(axes[i].*member);
  return values;
}

Dims Window::InputShape() const { return ShapeOf(*this, channels, &Axis::in); }
Dims Window::OutputShape() const { return ShapeOf(*this, filters, &Axis::out); }

Dims Window::FilterShape() const {
  Dims shape = Dims{transposed ? channels : filters} + Each(&Axis::kernel);
  shape.insert(channels_last ? shape.size() : 1, (transposed ? filters : channels) / groups);
  return shape;
}

double Window::Flops() const {
  return 2.0 * batch * filters * channels / groups * taps() *
         (transposed ? in_pixels() : out_pixels());
}

Schema& OrderArg(Schema& schema) {
  return schema.StringArg("order", "NCHW", "NCHW, or NHWC if the channels are the last axis.");
}

Schema& ConvArgs(Schema& schema, bool transposed) {
  Declare(schema, {kKernel, kStride, kPad, kDilation});
  if (transposed) {
    Declare(schema, {kAdjustment});
    schema.IntArg("legacy_pad", 0, "1 and 2 both mean no padding.");
  } else {
    LegacyPadArg(schema);
  }
  return OrderArg(schema)
      .IntArg("group", 1, "The channels are cut into this many parts, each with its own filters.")
      .BoolArg("shared_buffer", false, "A hint to Caffe2, with no effect.")
      .BoolArg("no_gradient_to_input", false, "Has no effect on inference.")
      .UnsupportedArg("float16_compute", "Sums are in float32.", 0);
}

Schema& PoolArgs(Schema& schema) {
  Declare(schema, {kKernel, kStride, kPad, kDilation});
  return OrderArg(LegacyPadArg(schema))
      .BoolArg("global_pooling", false, "Makes the whole image one window, whatever the kernel.");
}

Schema& PadArgs(Schema& schema) {
  Declare(schema, {kPad});
  return OrderArg(schema)
      .UnsupportedArg("legacy_pad", "Only 0 is allowed.", 0)
      .UnsupportedArg("stride", "Only 1 is allowed.", 1);
}

bool IsChannelsLast(const Arguments& args) {
  const std::string& order = args.String("order");
  if (order == "NHWC" || order == "nhwc") return true;
  DOPPIO_ENFORCE(order == "NCHW" || order == "nchw", "order is {}, but must be NCHW or NHWC",
                 Quote(order));
  return false;
}

int ChannelAxis(const Arguments& args, int rank) { return IsChannelsLast(args) ? rank - 1 : 1; }

Window PlainWindow(const Dims& image, bool channels_last) {
  const int64_t channels = channels_last ? image.back() : image[1];
  Window window = {.batch = image[0],
                   .channels = channels,
                   .filters = channels,
                   .channels_last = channels_last,
                   .rank = image.size() - 2};
  Set(window, &Axis::in, image, channels_last ? 1 : 2);
  for (Axis& axis : window.axes) {
    DOPPIO_ENFORCE(axis.in <= kMaxSize, "the image is {}, and a side may be at most {}", image,
                   kMaxSize);
    axis.out = axis.in;
  }
  return window;
}

Window ConvWindow(const Arguments& args, const Dims& image, const Dims& filter, bool transposed) {
  Window window = PlainWindow(image, IsChannelsLast(args));
  const Window taps = PlainWindow(filter, window.channels_last);
  const Dims sizes = taps.Each(&Axis::in), kernel = Read(args, kKernel, window.rank, 1);
  DOPPIO_ENFORCE(kernel.empty() || kernel == sizes, "the kernel is {}, but the filter's is {}",
                 kernel, sizes);
  DOPPIO_ENFORCE(taps.in_pixels() > 0, "the filter's kernel is {}, which is empty", sizes);
  Set(window, &Axis::kernel, sizes);
  window.transposed = transposed;
  window.groups = args.Int("group");
  DOPPIO_ENFORCE(window.groups >= 1 && window.groups <= kMaxSize && filter[0] % window.groups == 0,
                 "\"group\" is {}, but must be positive and divide the filter's first size, {}",
                 window.groups, filter[0]);
  window.filters = transposed ? Product(Dims{taps.channels, window.groups}) : filter[0];
  const LegacyPad legacy = ReadStridesAndPads(args, window);
  if (transposed) {
    RefuseDilation(args, window.rank);
    SlideBack(args, window);
  } else {
    Set(window, &Axis::dilation, Read(args, kDilation, window.rank, 1));
    Slide(window, legacy);
  }
  return window;
}

Window PoolWindow(const Arguments& args, const Dims& image) {
  Window window = PlainWindow(image, IsChannelsLast(args));
  const LegacyPad legacy = ReadStridesAndPads(args, window);
  RefuseDilation(args, window.rank);
  if (args.Bool("global_pooling")) {
    for (Axis& axis : window.axes) {
      DOPPIO_ENFORCE(axis.stride == 1 && axis.before == 0 && axis.after == 0,
                     "global pooling takes no stride and no padding");
      axis.kernel = axis.in;
    }
    Slide(window, kExplicit);
    return window;
  }
  const Dims kernel = Read(args, kKernel, window.rank, 1);
  DOPPIO_ENFORCE(!kernel.empty(), "the argument \"kernel\" or \"global_pooling\" is needed");
  Product(kernel);
  Set(window, &Axis::kernel, kernel);
  for (const Axis& axis : window.axes) {
    const int64_t pad = std::max(axis.before, axis.after);
    DOPPIO_ENFORCE(pad < axis.kernel, "the padding is {}, but must be less than the kernel, {}",
                   pad, axis.kernel);
  }
  Slide(window, legacy);
  return window;
}

Window PadWindow(const Arguments& args, const Dims& image) {
  Window window = PlainWindow(image, IsChannelsLast(args));
  ReadPads(args, window, -kMaxSize);
  for (Axis& axis : window.axes) {
    axis.out = axis.in + axis.before + axis.after;
    DOPPIO_ENFORCE(axis.out >= 0, "the padding cuts {} off a side of {}", axis.in - axis.out,
                   axis.in);
  }
  return window;
}

}  // namespace doppio::vision
