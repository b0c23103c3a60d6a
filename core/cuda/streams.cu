#include <deque>
#include <utility>

#include "doppio/core/cuda/launch.cuh"
#include "doppio/core/cuda/streams.cuh"
#include "doppio/utils/error.h"

namespace doppio {
namespace {

struct Peer {
  std::once_flag asked;
  bool reachable = false;
};

struct Gpu {
  Gpu(Device device, int count) : allocator(device), peers(count) {}

  Stream shared;
  CachingAllocator allocator;
  std::vector<Peer> peers;
};

struct Machine {
  Machine() {
    int count = 0;
    status = cudaGetDeviceCount(&count);
    for (int i = 0; status == cudaSuccess && i < count; ++i)
      gpus.emplace_back(Device::Cuda(i), count);
  }

  cudaError_t status;
  std::deque<Gpu> gpus;
};

// Made on first use, so a CPU net never starts the driver, and never destroyed, as CUDA itself may
// have shut down by then.
Machine& TheMachine() {
  static Machine& machine = *new Machine;
  return machine;
}

Gpu& GpuOf(Device device) {
  RequireDevice(device);
  return TheMachine().gpus[device.index];
}

// On the current device.
void Make(Stream& stream) {
  std::call_once(stream.made, [&] {
    CheckCuda(cudaStreamCreateWithFlags(&stream.handle, cudaStreamNonBlocking), "making a stream");
    CheckCuda(cudaEventCreateWithFlags(&stream.event, cudaEventDisableTiming), "making an event");
  });
}

Stream& StreamOn(Device device) {
  StreamSet* own = ThisThread().streams;
  return own ? own->on[device.index] : TheMachine().gpus[device.index].shared;
}

}  // namespace

CudaThread& ThisThread() {
  static constinit thread_local CudaThread thread;
  return thread;
}

int GpuCount() { return TheMachine().gpus.size(); }
cudaError_t GpuStatus() { return TheMachine().status; }
CachingAllocator& AllocatorOf(Device device) { return GpuOf(device).allocator; }

void CheckCuda(cudaError_t status, const char* doing) {
  DOPPIO_ENFORCE(status == cudaSuccess, "CUDA failed while {}: {}", doing,
                 cudaGetErrorString(status));
}

cudaStream_t UseDevice(Device device) {
  RequireDevice(device);
  CheckCuda(cudaSetDevice(device.index), "choosing the device");
  Stream& stream = StreamOn(device);
  Make(TheMachine().gpus[device.index].shared);  // any thread may free memory, and wait for it
  Make(stream);
  if (StreamSet* own = ThisThread().streams) own->on[device.index].busy = true;
  return stream.handle;
}

cudaError_t WaitForStream(Device device) noexcept {
  ++ThisThread().uncapturable_calls;
  const cudaStream_t handle = StreamOn(device).handle;
  StreamSet* own = ThisThread().streams;
  if (!own) return cudaStreamSynchronize(handle);
  StreamSet::OnGpu& stream = own->on[device.index];
  if (!std::exchange(stream.busy, false)) return cudaSuccess;
  const cudaError_t status = handle ? cudaStreamSynchronize(handle) : cudaSuccess;
  for (void* block : stream.freed) AllocatorOf(device).Free(block);
  stream.freed.clear();
  return status;
}

void OrderAfter(Device waiter, Device other) {
  ++ThisThread().uncapturable_calls;
  const cudaStream_t stream = UseDevice(other);
  const cudaEvent_t event = StreamOn(other).event;
  CheckCuda(cudaEventRecord(event, stream), "recording an event");
  CheckCuda(cudaStreamWaitEvent(UseDevice(waiter), event, 0), "waiting for an event");
}

bool ReachesPeer(Device device, Device peer) {
  if (device == peer) return true;
  if (peer.is_cpu()) return false;
  RequireDevice(peer);
  Peer& link = GpuOf(device).peers[peer.index];
  std::call_once(link.asked, [&] {
    int can = 0;
    CheckCuda(cudaDeviceCanAccessPeer(&can, device.index, peer.index), "looking for a peer");
    if (!can) return;
    CheckCuda(cudaSetDevice(device.index), "choosing the device");
    // It also fails when the device has as many peers as it can; copies then serve.
    const cudaError_t status = cudaDeviceEnablePeerAccess(peer.index, 0);
    cudaGetLastError();
    link.reachable = status == cudaSuccess || status == cudaErrorPeerAccessAlreadyEnabled;
  });
  return link.reachable;
}

}  // namespace doppio
