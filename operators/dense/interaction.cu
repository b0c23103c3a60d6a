// DotInteraction as one kernel: a block copies an example's features to shared memory, and each of
// its threads takes whole pairs.

#include "doppio/core/cuda/launch.cuh"
#include "doppio/core/registry.h"
#include "doppio/operators/dense/interaction.h"

namespace doppio {
namespace {

struct InteractionJob {
  Interaction shape;
  const void* pairs;
  bool has_int64_pairs;
  const float* lead;
  float* out;
  const float* sources[Interaction::kMaxFeatures];
};

// In packets. It is odd, so that neighbouring features lie in different banks.
DOPPIO_HD int PitchOf(int packets) { return packets | 1; }

template <int kWidth>
__global__ void InteractionKernel(const __grid_constant__ InteractionJob job) {
  using Floats = Packet<float, kWidth>;
  const Interaction& shape = job.shape;
  const int packets = shape.width / kWidth, pitch = PitchOf(packets);
  const int per_source = shape.per_source * packets;
  Floats* features = SharedMemory<Floats>();
  for (int64_t example = blockIdx.x; example < shape.batch; example += gridDim.x) {
    for (int i = threadIdx.x; i < shape.features * packets; i += blockDim.x) {
      const auto* source = reinterpret_cast<const Floats*>(job.sources[i / per_source]);
      features[i / packets * pitch + i % packets] = source[example * per_source + i % per_source];
    }
    float* out = job.out + example * (shape.lead + shape.pairs);
    for (int64_t i = threadIdx.x; i < shape.lead; i += blockDim.x) {
      out[i] = job.lead[example * shape.lead + i];
    }
    __syncthreads();
    for (int64_t i = threadIdx.x; i < shape.pairs; i += blockDim.x) {
      const int pair = job.has_int64_pairs ? static_cast<const int64_t*>(job.pairs)[i]
                                           : static_cast<const int32_t*>(job.pairs)[i];
      const Floats* left = features + pair / shape.features * pitch;
      const Floats* right = features + pair % shape.features * pitch;
      float sum = 0;
      for (int k = 0; k < packets; ++k) {
        const Floats a = left[k], b = right[k];
#pragma unroll
        for (int j = 0; j < kWidth; ++j) sum += a.at[j] * b.at[j];
      }
      out[shape.lead + i] = sum;
    }
    __syncthreads();
  }
}

class DotInteractionOp final : public Operator<CUDAContext> {
 public:
  void Plan(const Operands& io, CUDAContext&) override {
    job_.shape = Interaction(io);
    DOPPIO_ENFORCE(job_.shape.features * (job_.shape.width + 4) * sizeof(float) <= 48 << 10,
                   "an example does not fit in shared memory");
  }

  void Run(const Operands& io, CUDAContext& context) override {
    const Interaction& shape = job_.shape;
    if (shape.batch == 0) return;
    job_.pairs = io.input(0).raw_data();
    job_.has_int64_pairs = io.input(0).dtype() == DataType::kInt64;
    job_.lead = io.input(1).data<float>();
    job_.out = io.output(0).mutable_data<float>();
    int alignment = CommonAlignment(shape.width * sizeof(float));
    for (int i = 0; i < shape.sources; ++i) {
      job_.sources[i] = io.input(shape.first_source + i).data<float>();
      alignment = CommonAlignment(alignment, job_.sources[i]);
    }
    const int width = alignment == 16 ? 4 : 1;
    const size_t bytes = shape.features * PitchOf(shape.width / width) * width * sizeof(float);
    Launch(context.device(), {GridFor(shape.batch, 1), kBlockSize, bytes},
           width == 4 ? InteractionKernel<4> : InteractionKernel<1>, job_);
  }

  double Flops(const Operands&) const override { return job_.shape.Flops(); }

 private:
  InteractionJob job_ = {};
};

const Registration kRegistration([](Registry& registry) {
  registry.ImplementCuda<DotInteractionOp>("DotInteraction");
});

}  // namespace
}  // namespace doppio
