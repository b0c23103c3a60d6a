#pragma once

#include <cuda_runtime.h>

#include <mutex>
#include <vector>

#include "doppio/core/cuda/caching_allocator.cuh"
#include "doppio/core/cuda_backend.h"

// The backend's own view of the GPUs and their streams. Kernels need only launch.cuh.
namespace doppio {

struct Stream {
  std::once_flag made;
  cudaStream_t handle = nullptr;
  // Recording it again leaves earlier waits as they are, so one event serves every wait.
  cudaEvent_t event = nullptr;
};

struct StreamSet {
  struct OnGpu : Stream {
    // Whether anything was queued or freed since the last wait.
    bool busy = false;
    // Queued work may still use these blocks, so they go back to the allocator after a wait.
    std::vector<void*> freed;
  };

  explicit StreamSet(int gpus) : on(gpus) {}

  std::vector<OnGpu> on;
  // What the thread was in before it entered these.
  StreamSet* outer = nullptr;
};

// What the calling thread is doing with CUDA.
struct CudaThread {
  // Null outside a net, where all threads share one stream on each GPU.
  StreamSet* streams = nullptr;
  int64_t uncapturable_calls = 0;
};
CudaThread& ThisThread();

int GpuCount();
cudaError_t GpuStatus();
CachingAllocator& AllocatorOf(Device device);

// Waits for this thread's stream, and gives the blocks that it has freed to the allocator.
cudaError_t WaitForStream(Device device) noexcept;

}  // namespace doppio
