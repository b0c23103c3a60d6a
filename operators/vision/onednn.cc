#include "doppio/operators/vision/onednn.h"

#include <algorithm>
#include <limits>
#include <oneapi/dnnl/dnnl.hpp>
#include <oneapi/dnnl/dnnl_threadpool.hpp>
#include <utility>

#include "doppio/utils/thread_pool.h"

namespace doppio::vision {
namespace {

using dnnl::memory;

constexpr memory::data_type kFloat = memory::data_type::f32;

// oneDNN picks its blocks by the number of threads. It is always told this one, so the order of
// its sums, and with it their bits, is the same on a pool of any size.
constexpr int kPieces = 16;

class Pool final : public dnnl::threadpool_interop::threadpool_iface {
 public:
  int get_num_threads() const override { return kPieces; }
  bool get_in_parallel() const override { return is_in_piece; }
  uint64_t get_flags() const override { return 0; }
  void wait() override {}

  void parallel_for(int count, const std::function<void(int, int)>& piece) override {
    ParallelFor(count, 1, [&](int64_t begin, int64_t end) {
      const bool was_in_piece = std::exchange(is_in_piece, true);
      for (int64_t i = begin; i < end; ++i) piece(static_cast<int>(i), count);
      is_in_piece = was_in_piece;
    });
  }

 private:
  static inline thread_local bool is_in_piece = false;
};

// Never destroyed, like the pool: nets may run while the process exits.
const dnnl::engine& Engine() {
  static const auto& engine = *new dnnl::engine(dnnl::engine::kind::cpu, 0);
  return engine;
}

template <class Action>
void Call(const char* doing, const Action& action) {
  try {
    dnnl_threadpool_interop_set_max_concurrency(kPieces);  // it holds for this thread
    action();
  } catch (const dnnl::error& error) {
    Fail("oneDNN failed while {}: {}", doing, error.what());
  }
}

struct Operand {
  int role;
  const memory::desc& layout;
  const float* data;
};

void Execute(const dnnl::primitive& primitive, std::initializer_list<Operand> operands) {
  static Pool& pool = *new Pool;
  thread_local dnnl::stream stream = dnnl::threadpool_interop::make_stream(Engine(), &pool);
  std::unordered_map<int, memory> arguments;
  for (const auto& [role, layout, data] : operands) {
    if (!layout.is_zero())
      arguments.emplace(role, memory(layout, Engine(), const_cast<float*>(data)));
  }
  primitive.execute(stream, arguments);
}

memory::dims ToDims(const Dims& dims) { return {dims.begin(), dims.end()}; }

memory::desc Images(const Window& window, int64_t channels, int64_t Axis::* size) {
  using enum memory::format_tag;
  const Dims shape = Dims{window.batch, channels} + window.Each(size);
  // Its kernels have 32-bit offsets within an image.
  DOPPIO_ENFORCE(Product(shape.slice(1)) < 1 << 29,
                 "an image of {} is too large: oneDNN takes less than 2 GiB", shape.slice(1));
  return {ToDims(shape), kFloat, window.rank == 1 ? nwc : window.rank == 2 ? nhwc : ndhwc};
}

// Caffe2's filter, with oneDNN's axes: [groups,] output channels, input channels, kernel.
memory::desc PlainFilter(const Window& window) {
  const Dims stored = window.FilterShape();
  Dims shape = {stored[0] / window.groups}, strides = ContiguousStrides(stored);
  shape.push_back(window.channels_last ? stored.back() : stored[1]);
  if (window.channels_last) {
    strides.erase(strides.size() - 1);
    strides.insert(1, 1);
  }
  const int64_t group_stride = shape[0] * strides[0];
  if (window.transposed) {
    std::swap(shape[0], shape[1]);
    std::swap(strides[0], strides[1]);
  }
  if (window.groups > 1) {
    shape.insert(0, window.groups);
    strides.insert(0, group_stride);
  }
  return {ToDims(shape + window.Each(&Axis::kernel)), kFloat, ToDims(strides)};
}

dnnl::primitive_attr Attributes(const OneDnnConvolution::Epilogue& epilogue) {
  using enum dnnl::algorithm;
  dnnl::post_ops steps;
  if (epilogue.adds_output) steps.append_sum();
  if (epilogue.activation == kRelu) {
    // Its own Relu turns NaN into 0. These compute x * clamp(huge * x + 1, 0, 1) + 0, which keeps
    // NaN, and is exact for all other values but negative infinity and negative subnormals.
    steps.append_eltwise(eltwise_hardswish, std::numeric_limits<float>::max(), 1);
    steps.append_eltwise(eltwise_linear, 1, 0);
  } else if (epilogue.activation.slope != 1) {
    steps.append_eltwise(eltwise_relu, epilogue.activation.slope, 0);
  }
  dnnl::primitive_attr attributes;
  attributes.set_post_ops(steps);
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  attributes.set_fpmath_mode(dnnl::fpmath_mode::strict);
  return attributes;
}

}  // namespace

struct OneDnnConvolution::State {
  memory::desc x, plain, packed, bias, y, scratch;
  dnnl::primitive convolution, packer;
};

bool OneDnnConvolution::Pads(const Window& window) {
  return std::ranges::all_of(window.axes, [&](const Axis& axis) {
    return axis.before >= 0 && axis.after > (window.transposed ? -1 : -axis.stride) &&
           std::max(axis.before, axis.after) < axis.extent();
  });
}

bool OneDnnConvolution::Applies(const Activation& activation) {
  return activation == kRelu ||
         (activation.slope != 0 && activation == Activation{.slope = activation.slope});
}

OneDnnConvolution::OneDnnConvolution(const Window& window, const Epilogue& epilogue) {
  Call("planning a convolution", [&] {
    State s = {};
    s.x = Images(window, window.channels, &Axis::in);
    s.y = Images(window, window.filters, &Axis::out);
    s.plain = PlainFilter(window);
    if (epilogue.adds_bias) s.bias = {{window.filters}, kFloat, memory::format_tag::x};
    const memory::desc any(s.plain.get_dims(), kFloat, memory::format_tag::any);
    memory::dims gaps = ToDims(window.Each(&Axis::dilation));
    memory::dims after = ToDims(window.Each(&Axis::after));
    for (int64_t& gap : gaps) --gap;
    for (int64_t& pad : after) pad = std::max<int64_t>(pad, 0);
    const auto make = [&]<class Primitive>(dnnl::algorithm algorithm) {
      const typename Primitive::primitive_desc plan(
          Engine(), dnnl::prop_kind::forward_inference, algorithm, s.x, any, s.bias, s.y,
          ToDims(window.Each(&Axis::stride)), gaps, ToDims(window.Each(&Axis::before)), after,
          Attributes(epilogue));
      s.packed = plan.weights_desc();
      s.scratch = plan.scratchpad_desc();
      s.convolution = Primitive(plan);
    };
    if (window.transposed) {
      make.operator()<dnnl::deconvolution_forward>(dnnl::algorithm::deconvolution_direct);
    } else {
      make.operator()<dnnl::convolution_forward>(dnnl::algorithm::convolution_direct);
    }
    s.packer = dnnl::reorder(dnnl::reorder::primitive_desc(Engine(), s.plain, Engine(), s.packed));
    state_ = std::make_shared<State>(std::move(s));
  });
}

int64_t OneDnnConvolution::packed_floats() const {
  return CeilDiv<int64_t>(state_->packed.get_size(), sizeof(float));
}

int64_t OneDnnConvolution::scratch_floats() const {
  return CeilDiv<int64_t>(state_->scratch.get_size(), sizeof(float));
}

bool OneDnnConvolution::PacksLike(const OneDnnConvolution& other) const {
  return state_->packed == other.state_->packed;
}

void OneDnnConvolution::Pack(const float* filter, float* packed) const {
  const State& s = *state_;
  Call("packing a filter", [&] {
    Execute(s.packer, {{DNNL_ARG_FROM, s.plain, filter}, {DNNL_ARG_TO, s.packed, packed}});
  });
}

void OneDnnConvolution::Run(const float* x, const float* packed, const float* bias, float* y,
                            float* scratch) const {
  const State& s = *state_;
  Call("convolving", [&] {
    Execute(s.convolution, {{DNNL_ARG_SRC, s.x, x},
                            {DNNL_ARG_WEIGHTS, s.packed, packed},
                            {DNNL_ARG_BIAS, s.bias, bias},
                            {DNNL_ARG_DST, s.y, y},
                            {DNNL_ARG_SCRATCHPAD, s.scratch, scratch}});
  });
}

struct OneDnnLrn::State {
  memory::desc images;
  dnnl::primitive primitive;
};

bool OneDnnLrn::Takes(const Lrn& lrn) { return std::in_range<int>(lrn.size); }

OneDnnLrn::OneDnnLrn(const Window& window, const Lrn& lrn) {
  Call("planning LRN", [&] {
    const memory::desc images = Images(window, window.channels, &Axis::in);
    const dnnl::lrn_forward::primitive_desc plan(Engine(), dnnl::prop_kind::forward_inference,
                                                 dnnl::algorithm::lrn_across_channels, images,
                                                 images, lrn.size, lrn.alpha, lrn.beta, lrn.bias);
    state_ = std::make_shared<State>(images, dnnl::lrn_forward(plan));
  });
}

void OneDnnLrn::Run(const float* x, float* y) const {
  const State& s = *state_;
  Call("running LRN",
       [&] { Execute(s.primitive, {{DNNL_ARG_SRC, s.images, x}, {DNNL_ARG_DST, s.images, y}}); });
}

}  // namespace doppio::vision
