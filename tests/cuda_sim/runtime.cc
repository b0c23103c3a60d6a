// The calls of cuda_runtime.h.

#include <cstring>
#include <map>
#include <utility>
#include <vector>

#include "tests/cuda_sim/block.h"
#include "tests/cuda_sim/machine.h"
#include "tests/cuda_sim/memory.h"

using namespace cuda_sim;

// Its last record: the place in a stream, and what is complete once the stream is there.
struct CUevent_st {
  int device = 0;
  cudaStream_t stream = nullptr;
  uint64_t position = 0;
  std::shared_ptr<VectorClock> clock;
};

struct CUgraphExec_st : CUgraph_st {};

namespace {

constinit thread_local int current_device = 0;

// The sizes of the pinned allocations.
std::map<const char*, size_t, std::greater<>>& Pinned() {
  static auto& pinned = *new std::map<const char*, size_t, std::greater<>>;
  return pinned;
}

bool IsPinned(const void* pointer) {
  const char* at = static_cast<const char*>(pointer);
  const auto found = Pinned().lower_bound(at);
  return found != Pinned().end() && at < found->first + found->second;
}

bool Fits(dim3 size, dim3 limit) {
  return size.x - 1 < limit.x && size.y - 1 < limit.y && size.z - 1 < limit.z;
}

void CopyRows(char* to, size_t to_pitch, const char* from, size_t from_pitch, size_t bytes,
              size_t rows) {
  for (size_t row = 0; row < rows; ++row, to += to_pitch, from += from_pitch) {
    if (DeviceOf(from) >= 0) Access(from, bytes, false);
    if (DeviceOf(to) >= 0) Access(to, bytes, true);
    std::memcpy(to, from, bytes);
  }
}

}  // namespace

const char* cudaGetErrorString(cudaError_t error) {
  switch (error) {
    case cudaSuccess:
      return "no error";
    case cudaErrorMemoryAllocation:
      return "out of memory";
    case cudaErrorInvalidConfiguration:
      return "invalid configuration argument";
    case cudaErrorInvalidResourceHandle:
      return "invalid resource handle";
    default:
      return "invalid argument";
  }
}

// Errors are returned by the call that made them, and none is kept.
cudaError_t cudaGetLastError() { return cudaSuccess; }

cudaError_t cudaGetDeviceCount(int* count) {
  *count = kDevices;
  return cudaSuccess;
}

cudaError_t cudaGetDevice(int* device) {
  *device = current_device;
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
  if (device < 0 || device >= kDevices) return cudaErrorInvalidDevice;
  current_device = device;
  return cudaSuccess;
}

cudaError_t cudaMalloc(void** pointer, size_t bytes) {
  const auto lock = Lock();
  RefuseWhileCapturing("memory was allocated");
  ++TheCounts().allocations;
  *pointer = AllocateOn(current_device, bytes);
  return *pointer ? cudaSuccess : cudaErrorMemoryAllocation;
}

cudaError_t cudaFree(void* pointer) {
  const auto lock = Lock();
  WaitOnHostForDevice(DeviceOf(pointer));
  return Release(pointer) ? cudaSuccess : cudaErrorInvalidValue;
}

cudaError_t cudaHostAlloc(void** pointer, size_t bytes, unsigned) {
  const auto lock = Lock();
  RefuseWhileCapturing("memory was pinned");
  ++TheCounts().allocations;
  *pointer = ::operator new(bytes, std::align_val_t{256}, std::nothrow);
  if (!*pointer) return cudaErrorMemoryAllocation;
  Pinned()[static_cast<char*>(*pointer)] = bytes;
  return cudaSuccess;
}

cudaError_t cudaFreeHost(void* pointer) {
  const auto lock = Lock();
  if (Pinned().erase(static_cast<char*>(pointer)) == 0) return cudaErrorInvalidValue;
  for (int device = 0; device < kDevices; ++device) WaitOnHostForDevice(device);
  ::operator delete(pointer, std::align_val_t{256});
  return cudaSuccess;
}

cudaError_t cudaDeviceCanAccessPeer(int* can, int device, int peer) {
  *can = peer == PeerOf(device);
  return cudaSuccess;
}

cudaError_t cudaDeviceEnablePeerAccess(int peer, unsigned) {
  const auto lock = Lock();
  if (peer != PeerOf(current_device)) return cudaErrorInvalidDevice;
  return std::exchange(Reaches(current_device, peer), true) ? cudaErrorPeerAccessAlreadyEnabled
                                                            : cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode) {
  const auto lock = Lock();
  RefuseWhileCapturing("a capture began");
  stream->capture = new CUgraph_st{stream->device, {}};
  capturing = true;
  ++TheCounts().captures;
  return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  const auto lock = Lock();
  *graph = std::exchange(stream->capture, nullptr);
  capturing = false;
  return *graph ? cudaSuccess : cudaErrorInvalidValue;
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* made, cudaGraph_t graph,
                                          unsigned long long) {
  *made = new CUgraphExec_st{*graph};
  return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t graph, cudaStream_t stream) {
  const auto lock = Lock();
  if (stream->device != graph->device) return cudaErrorInvalidResourceHandle;
  ++TheCounts().replays;
  for (const auto& work : graph->work) Enqueue(stream, work);
  return cudaSuccess;
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  delete graph;
  return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t graph) {
  delete graph;
  return cudaSuccess;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned) {
  const auto lock = Lock();
  *stream = NewStream(current_device);
  return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  const auto lock = Lock();
  ++TheCounts().waits;
  WaitOnHost(stream);
  return cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned) {
  static auto& events = *new std::deque<CUevent_st>;
  const auto lock = Lock();
  *event = &events.emplace_back();
  (*event)->device = current_device;
  return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  const auto lock = Lock();
  if (stream && stream->device != event->device) return cudaErrorInvalidResourceHandle;
  const auto clock = std::make_shared<VectorClock>();
  EnqueueMarker(stream, [=] { *clock = stream->clock; });
  *event = {event->device, stream, stream->queued, clock};
  return cudaSuccess;
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned) {
  const auto lock = Lock();
  if (!event->stream) return cudaSuccess;
  EnqueueMarker(stream, [stream, record = *event] {
    Drain(record.stream, record.position);
    Merge(stream->clock, *record.clock);
  });
  return cudaSuccess;
}

cudaError_t cudaMemsetAsync(void* to, int byte, size_t bytes, cudaStream_t stream) {
  Enqueue(stream, [=] {
    Access(to, bytes, true);
    std::memset(to, byte, bytes);
  });
  return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  return cudaMemcpy2DAsync(to, bytes, from, bytes, bytes, 1, kind, stream);
}

cudaError_t cudaMemcpy2DAsync(void* to, size_t to_pitch, const void* from, size_t from_pitch,
                              size_t bytes, size_t rows, cudaMemcpyKind, cudaStream_t stream) {
  if (to_pitch < bytes || from_pitch < bytes) return cudaErrorInvalidPitchValue;
  const auto lock = Lock();
  ++TheCounts().copies;
  // Pageable host memory is staged before the call returns. Pinned memory is read when the copy
  // runs.
  std::vector<char> staged;
  if (DeviceOf(from) < 0 && !IsPinned(from)) {
    RefuseWhileCapturing("pageable memory was copied");
    staged.resize(bytes * rows);
    CopyRows(staged.data(), bytes, static_cast<const char*>(from), from_pitch, bytes, rows);
    from_pitch = bytes;
  }
  Enqueue(stream, [=, staged = std::move(staged)] {
    const OpenDevice target(DeviceOf(to)), source(DeviceOf(from));
    CopyRows(static_cast<char*>(to), to_pitch,
             staged.empty() ? static_cast<const char*>(from) : staged.data(), from_pitch, bytes,
             rows);
  });
  return cudaSuccess;
}

cudaError_t cuda_sim::Launch(const cudaLaunchConfig_t& config, const Kernel& kernel) {
  const uint64_t threads = uint64_t{config.blockDim.x} * config.blockDim.y * config.blockDim.z;
  if (!Fits(config.gridDim, {0x7fffffff, 65535, 65535}) ||
      !Fits(config.blockDim, {1024, 1024, 64}) || threads > 1024) {
    return cudaErrorInvalidConfiguration;
  }
  if (config.dynamicSmemBytes > kMaxSharedBytes) return cudaErrorInvalidValue;
  if (config.stream && config.stream->device != current_device)
    return cudaErrorInvalidResourceHandle;
  if (threads % 32 != 0) Fault("a block of {} threads is not made of whole warps", threads);
  const auto lock = Lock();
  ++TheCounts().kernels;
  Enqueue(config.stream, [=] { RunGrid(config, kernel); });
  return cudaSuccess;
}
