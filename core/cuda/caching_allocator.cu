#include "doppio/core/cuda/caching_allocator.cuh"

#include <algorithm>
#include <bit>

#include "doppio/core/cuda/launch.cuh"

namespace doppio {
namespace {

// Eight sizes between two powers of two, and steps of 2 MiB at most, so that little is wasted.
int64_t BlockSizeFor(int64_t bytes) {
  const int64_t step = std::clamp<int64_t>(std::bit_floor<uint64_t>(bytes) / 8, 512, 2 << 20);
  return RoundUp(std::max<int64_t>(bytes, 1), step);
}

// Slack and cached blocks would hide overruns and stale pointers from the simulator.
void SetUsableBytes([[maybe_unused]] void* block, [[maybe_unused]] int64_t bytes) {
#ifndef __CUDACC__
  cuda_sim::SetUsableBytes(block, bytes);
#endif
}

}  // namespace

void* CachingAllocator::Allocate(int64_t bytes) {
  const int64_t size = BlockSizeFor(bytes);
  const std::lock_guard lock(mutex_);
  void* block = nullptr;
  if (std::vector<void*>& cached = cached_[size]; !cached.empty()) {
    block = cached.back();
    cached.pop_back();
  } else {
    UseDevice(device_);
    cudaError_t status = cudaMalloc(&block, size);
    if (status == cudaErrorMemoryAllocation) {
      ReleaseCached();
      status = cudaMalloc(&block, size);
      cudaGetLastError();  // so that the next caller of CUDA does not find our failure
    }
    if (status == cudaErrorMemoryAllocation) return nullptr;
    CheckCuda(status, "allocating memory");
    size_of_[block] = size;
  }
  SetUsableBytes(block, bytes);
  return block;
}

void CachingAllocator::Free(void* block) {
  const std::lock_guard lock(mutex_);
  SetUsableBytes(block, 0);
  cached_[size_of_[block]].push_back(block);
}

void CachingAllocator::ReleaseCached() {
  for (auto& [size, blocks] : cached_) {
    for (; !blocks.empty(); blocks.pop_back()) {
      CheckCuda(cudaFree(blocks.back()), "freeing memory");
      size_of_.erase(blocks.back());
    }
  }
}

}  // namespace doppio
