#pragma once

#include <cuda_runtime.h>

#include <cstdint>

#include "doppio/core/context.h"
#include "doppio/core/device.h"
#include "doppio/utils/host_device.h"

// What every kernel file starts from. docs/cuda.md has the rules that kernels follow.
namespace doppio {

inline constexpr int kWarpSize = 32;
inline constexpr unsigned kFullWarp = 0xffffffff;
inline constexpr int kBlockSize = 256;

// Fails with CUDA's message unless `status` is success.
void CheckCuda(cudaError_t status, const char* doing);

// Makes `device` current, and returns this thread's stream on it. Streams last as long as the
// process, and run at the same time, so a library's handle and workspace belong to one of them.
cudaStream_t UseDevice(Device device);

// Makes what this thread queues on `waiter` from now on wait for what it has queued on `other`.
void OrderAfter(Device waiter, Device other);

// Whether kernels on `device` can reach the memory of `peer`, which this call arranges. Order the
// two both ways: before such a kernel, and after it, so that the memory is not reused too soon.
bool ReachesPeer(Device device, Device peer);

struct LaunchShape {
  dim3 grid;
  dim3 block = dim3(kBlockSize);
  size_t shared_bytes = 0;
};

// Queues a kernel on the device's stream. The grid must not be empty.
template <class... Params, class... Args>
void Launch(Device device, const LaunchShape& shape, void (*kernel)(Params...),
            const Args&... args) {
  cudaLaunchConfig_t config = {};
  config.gridDim = shape.grid;
  config.blockDim = shape.block;
  config.dynamicSmemBytes = shape.shared_bytes;
  config.stream = UseDevice(device);
  CheckCuda(cudaLaunchKernelEx(&config, kernel, args...), "launching a kernel");
}

// The block's LaunchShape::shared_bytes, uninitialised and aligned to 16.
template <class T>
__device__ T* SharedMemory() {
#ifdef __CUDACC__
  extern __shared__ __align__(16) unsigned char shared_memory[];
  return reinterpret_cast<T*>(shared_memory);
#else
  return static_cast<T*>(cuda_sim::SharedMemory());
#endif
}

// N elements that move as one access of up to 16 bytes. The host checks the alignment.
template <class T, int N>
struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) Packet {
  T at[N];
};

// The largest power of two, up to 16, that divides each of the given addresses and byte counts.
template <class... Values>
int CommonAlignment(Values... values) {
  const uint64_t bits = (uint64_t{16} | ... | (uint64_t)values);
  return static_cast<int>(bits & -bits);
}

// Blocks for `work` items, of which each block takes `per_block` at a time in a grid-stride loop.
inline unsigned GridFor(int64_t work, int64_t per_block = kBlockSize) {
  constexpr int64_t kMaxBlocks = 65535;
  const int64_t blocks = CeilDiv(work, per_block);
  return static_cast<unsigned>(blocks < kMaxBlocks ? blocks : kMaxBlocks);
}

__device__ inline int64_t GlobalThread() { return int64_t{blockIdx.x} * blockDim.x + threadIdx.x; }
__device__ inline int64_t GlobalThreads() { return int64_t{gridDim.x} * blockDim.x; }

// Folds the values of each aligned group of `width` lanes (a power of two up to 32), and gives the
// result to all of them. The whole warp must call it.
template <class T, class Combine>
__device__ T GroupReduce(T value, int width, Combine combine) {
  for (int distance = width / 2; distance > 0; distance /= 2) {
    value = combine(value, __shfl_xor_sync(kFullWarp, value, distance));
  }
  return value;
}

template <class Body>
__global__ void ForEachIndexKernel(int64_t size, Body body) {
  for (int64_t i = GlobalThread(); i < size; i += GlobalThreads()) body(i);
}

// The CUDA twin of the function in context.h. `body` is a struct with a DOPPIO_HD call operator.
template <class Body>
void ForEachIndex(CUDAContext& context, int64_t size, int64_t /*bytes*/, const Body& body) {
  if (size > 0) Launch(context.device(), {GridFor(size)}, ForEachIndexKernel<Body>, size, body);
}

}  // namespace doppio
