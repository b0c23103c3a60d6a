// The part of CUDA that Doppio uses, for g++ and the simulator. nvcc compiles the same sources
// against the toolkit's header, so a signature cannot drift unseen.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <type_traits>

#include "cuda_sim.h"

// NOLINTBEGIN(bugprone-reserved-identifier): the names are CUDA's.

#define __global__
#define __device__
#define __host__
#define __grid_constant__
#define __forceinline__ inline
#define __launch_bounds__(...)
// Its bounds and its races could not be checked.
#define __shared__ static_assert(false, "use SharedMemory<T>()");

struct uint3 {
  unsigned x, y, z;
};

struct dim3 {
  constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
  unsigned x, y, z;
};

inline uint3 threadIdx, blockIdx;
inline dim3 blockDim, gridDim;

enum cudaError_t {
  cudaSuccess = 0,
  cudaErrorInvalidValue = 1,
  cudaErrorMemoryAllocation = 2,
  cudaErrorInvalidConfiguration = 9,
  cudaErrorInvalidPitchValue = 12,
  cudaErrorInvalidDevice = 101,
  cudaErrorInvalidResourceHandle = 400,
  cudaErrorPeerAccessAlreadyEnabled = 704,
  cudaErrorStreamCaptureInvalidated = 901,
};

enum cudaMemcpyKind { cudaMemcpyDefault = 4 };
enum cudaStreamCaptureMode { cudaStreamCaptureModeThreadLocal = 1 };

using cudaStream_t = CUstream_st*;
using cudaEvent_t = struct CUevent_st*;
using cudaGraph_t = struct CUgraph_st*;
using cudaGraphExec_t = struct CUgraphExec_st*;
inline constexpr unsigned cudaStreamNonBlocking = 1, cudaEventDisableTiming = 2,
                          cudaHostAllocPortable = 1;

struct cudaLaunchConfig_t {
  dim3 gridDim;
  dim3 blockDim;
  size_t dynamicSmemBytes;
  cudaStream_t stream;
};

const char* cudaGetErrorString(cudaError_t error);
cudaError_t cudaGetLastError();
cudaError_t cudaGetDeviceCount(int* count);
cudaError_t cudaGetDevice(int* device);
cudaError_t cudaSetDevice(int device);
cudaError_t cudaMalloc(void** pointer, size_t bytes);
cudaError_t cudaFree(void* pointer);
cudaError_t cudaHostAlloc(void** pointer, size_t bytes, unsigned flags);
cudaError_t cudaFreeHost(void* pointer);
cudaError_t cudaDeviceCanAccessPeer(int* can, int device, int peer);
cudaError_t cudaDeviceEnablePeerAccess(int peer, unsigned flags);
cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode);
cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph);
cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* made, cudaGraph_t graph,
                                          unsigned long long flags);
cudaError_t cudaGraphLaunch(cudaGraphExec_t graph, cudaStream_t stream);
cudaError_t cudaGraphDestroy(cudaGraph_t graph);
cudaError_t cudaGraphExecDestroy(cudaGraphExec_t graph);
cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags);
cudaError_t cudaStreamSynchronize(cudaStream_t stream);
cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags);
cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream);
cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags);
cudaError_t cudaMemsetAsync(void* to, int byte, size_t bytes, cudaStream_t stream);
cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream);
cudaError_t cudaMemcpy2DAsync(void* to, size_t to_pitch, const void* from, size_t from_pitch,
                              size_t bytes, size_t rows, cudaMemcpyKind kind, cudaStream_t stream);

namespace cuda_sim {

// A kernel with its arguments, which every thread calls.
struct Kernel {
  void (*call)(const void* closure);
  std::shared_ptr<const void> closure;
  size_t closure_bytes;
};

cudaError_t Launch(const cudaLaunchConfig_t& config, const Kernel& kernel);

template <class T>
uint64_t ToBits(T value) {
  static_assert(std::is_arithmetic_v<T> && (sizeof(T) == 4 || sizeof(T) == 8));
  return __builtin_bit_cast(std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>, value);
}

template <class T>
T FromBits(uint64_t bits) {
  return __builtin_bit_cast(
      T, static_cast<std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>>(bits));
}

template <class T>
T Shuffle(Exchange kind, unsigned mask, T value, int operand, int width) {
  return FromBits<T>(WarpExchange(kind, mask, ToBits(value), operand, width));
}

// Floating-point atomics would make results depend on the order of threads.
template <std::integral T, class Update>
T Atomically(T* pointer, Update update) {
  const T old = FromBits<T>(AtomicRead(pointer, sizeof(T)));
  AtomicWrite(pointer, sizeof(T), ToBits<T>(update(old)));
  return old;
}

}  // namespace cuda_sim

template <class... Params, class... Args>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, void (*kernel)(Params...),
                               Args&&... args) {
  static_assert((std::is_trivially_copyable_v<Params> && ...), "arguments are copied as bytes");
  static_assert((sizeof(Params) + ... + 0) <= 4096, "older drivers take 4 KiB of arguments");
  return [&](Params... params) {
    (
        [&] {
          if constexpr (std::is_pointer_v<Params>) cuda_sim::CheckArgument(config->stream, params);
        }(),
        ...);
    const auto closure = [=] { kernel(params...); };
    using Closure = decltype(closure);
    return cuda_sim::Launch(
        *config,
        {[](const void* self) { (*static_cast<Closure*>(self))(); },
         std::shared_ptr<const void>(
             new Closure(closure), +[](const void* self) { delete static_cast<Closure*>(self); }),
         sizeof(Closure)});
  }(args...);
}

inline void __syncthreads(std::source_location where = std::source_location::current()) {
  cuda_sim::BlockBarrier(where);
}
inline void __syncwarp(unsigned mask = 0xffffffff) { cuda_sim::WarpBarrier(mask); }

template <class T>
T __shfl_sync(unsigned mask, T value, int lane, int width = 32) {
  return cuda_sim::Shuffle(cuda_sim::Exchange::kIndex, mask, value, lane, width);
}
template <class T>
T __shfl_up_sync(unsigned mask, T value, unsigned delta, int width = 32) {
  return cuda_sim::Shuffle(cuda_sim::Exchange::kUp, mask, value, delta, width);
}
template <class T>
T __shfl_down_sync(unsigned mask, T value, unsigned delta, int width = 32) {
  return cuda_sim::Shuffle(cuda_sim::Exchange::kDown, mask, value, delta, width);
}
template <class T>
T __shfl_xor_sync(unsigned mask, T value, int lanes, int width = 32) {
  return cuda_sim::Shuffle(cuda_sim::Exchange::kXor, mask, value, lanes, width);
}
inline unsigned __ballot_sync(unsigned mask, int predicate) {
  return cuda_sim::WarpExchange(cuda_sim::Exchange::kBallot, mask, predicate != 0, 0, 32);
}

inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
inline unsigned __umulhi(unsigned a, unsigned b) { return uint64_t{a} * b >> 32; }
template <class T>
T __ldg(const T* pointer) {
  return *pointer;
}

template <class T>
T atomicAdd(T* pointer, std::type_identity_t<T> value) {
  return cuda_sim::Atomically(pointer,
                              [=](T old) { return static_cast<T>(uint64_t{0} + old + value); });
}
template <class T>
T atomicMin(T* pointer, std::type_identity_t<T> value) {
  return cuda_sim::Atomically(pointer, [=](T old) { return value < old ? value : old; });
}
template <class T>
T atomicMax(T* pointer, std::type_identity_t<T> value) {
  return cuda_sim::Atomically(pointer, [=](T old) { return value > old ? value : old; });
}
template <class T>
T atomicExch(T* pointer, std::type_identity_t<T> value) {
  return cuda_sim::Atomically(pointer, [=](T) { return value; });
}
template <class T>
T atomicCAS(T* pointer, std::type_identity_t<T> expected, std::type_identity_t<T> value) {
  return cuda_sim::Atomically(pointer, [=](T old) { return old == expected ? value : old; });
}

// NOLINTEND(bugprone-reserved-identifier)
