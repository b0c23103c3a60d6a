// Runs a region, an example at a time, so that its images stay in the cache and its plan holds for
// any batch. While there is an example for every thread, each takes one through all layers and
// waits for no other; the rest are shared, a layer at a time. The bits are the same either way.

#include <algorithm>
#include <exception>
#include <list>
#include <mutex>

#include "doppio/core/registry.h"
#include "doppio/operators/dense/tasks.h"
#include "doppio/operators/vision/region_plan.h"

namespace doppio::vision {
namespace {

class SharedRegion {
 public:
  explicit SharedRegion(Region region) : region_(std::move(region)) {}

  static SharedRegion& Of(const Tensor& handle) {
    return **static_cast<SharedRegion* const*>(handle.raw_data());
  }

  // `type_of(i)` is the type of the region's input i.
  std::shared_ptr<const RegionPlan> PlanFor(FunctionRef<const TensorType&(int)> type_of) {
    const int count = region_.inputs.size();
    for (int i = 0; i < count; ++i) {
      const auto& [dtype, shape] = type_of(i);
      DOPPIO_ENFORCE(dtype == DataType::kFloat && shape.size() == region_.order.rank &&
                         shape[0] == type_of(0).shape[0],
                     "the inputs are not images of one batch");
    }
    const auto example = [&](int i) { return Dims{1} + type_of(i).shape.slice(1); };
    const std::lock_guard lock(mutex_);
    const auto found = std::ranges::find_if(plans_, [&](const auto& plan) {
      int i = 0;
      return std::ranges::all_of(plan->input_shapes,
                                 [&](const Dims& shape) { return shape == example(i++); });
    });
    if (found != plans_.end()) {
      plans_.splice(plans_.begin(), plans_, found);
      return plans_.front();
    }
    std::vector<Dims> shapes(count);
    for (int i = 0; i < count; ++i) shapes[i] = example(i);
    plans_.push_front(std::make_shared<RegionPlan>(PlanRegion(region_, shapes, filters_)));
    if (plans_.size() > kMostPlans) plans_.pop_back();
    return plans_.front();
  }

  const void* const address = this;

 private:
  static constexpr size_t kMostPlans = 16;

  const Region region_;
  std::mutex mutex_;
  PackedFilters filters_;
  std::list<std::shared_ptr<const RegionPlan>> plans_;  // the last used first
};

class ImageRegionOp final : public Operator<CPUContext> {
 public:
  void Plan(const Operands& io, CPUContext&) override {
    plan_ = SharedRegion::Of(io.input(0)).PlanFor([&](int i) -> const TensorType& {
      return io.input(i + 1).type();
    });
  }

  void Run(const Operands& io, CPUContext&) override {
    const int64_t batch = io.input(1).size(0), shared = batch % NumThreads();
    Carry(io, 0, batch - shared, true);
    Carry(io, batch - shared, shared, false);
  }

  double Flops(const Operands& io) const override { return plan_->flops * io.input(1).size(0); }

 private:
  void Carry(const Operands& io, int64_t first, int64_t count, bool side_by_side) const {
    if (count == 0) return;
    std::atomic_flag failed;
    std::exception_ptr failure;
    ForEachTask(count, side_by_side, plan_->arena_floats * sizeof(float),
                [&](int64_t task, void* arena) {
                  try {
                    for (const RegionPlan::Step& step : plan_->steps)
                      step({io, first + task, static_cast<float*>(arena)});
                  } catch (...) {
                    if (!failed.test_and_set()) failure = std::current_exception();
                  }
                });
    if (failure) std::rethrow_exception(failure);
  }

  std::shared_ptr<const RegionPlan> plan_;
};

void ImageRegionShapes(ShapeContext& c) {
  const auto plan = SharedRegion::Of(c.values(0)).PlanFor([&](int i) -> const TensorType& {
    return c.type(i + 1);
  });
  for (int i = 0; i < c.num_outputs(); ++i)
    c.SetOutput(i, DataType::kFloat, Dims{c.shape(1)[0]} + plan->output_shapes[i].slice(1));
}

const Registration kRegistration([](Registry& registry) {
  registry.Define<ImageRegionOp>("ImageRegion")
      .Input("region", "From MakeRegionHandle.", Residence::kHost)
      .Input("input", "The images, and then the weights.")
      .RepeatInputs()
      .Output("output", "")
      .RepeatOutputs()
      .Internal()
      .Shapes(ImageRegionShapes);
});

}  // namespace

Tensor MakeRegionHandle(Region region) {
  const auto shared = std::make_shared<SharedRegion>(std::move(region));
  return Tensor::Borrow(&shared->address, DataType::kUInt8, {sizeof(void*)}, Device::Cpu(), shared);
}

}  // namespace doppio::vision
