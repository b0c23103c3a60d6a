// The CudaBackend: memory, copies and graphs, on the calling thread's streams.

#include <mutex>
#include <utility>

#include "doppio/core/cuda/copy.cuh"
#include "doppio/core/cuda/launch.cuh"
#include "doppio/core/cuda/streams.cuh"
#include "doppio/utils/error.h"

namespace doppio {
namespace {

class CapturedGraph final : public CudaGraph {
 public:
  CapturedGraph(Device device, cudaGraphExec_t graph) : device_(device), graph_(graph) {}
  CapturedGraph(const CapturedGraph&) = delete;
  ~CapturedGraph() override { cudaGraphExecDestroy(graph_); }

  void Launch() override {
    CheckCuda(cudaGraphLaunch(graph_, UseDevice(device_)), "launching a graph");
  }

 private:
  Device device_;
  cudaGraphExec_t graph_;
};

class Backend final : public CudaBackend {
 public:
  int DeviceCount() override { return GpuCount(); }
  std::string WhyUnavailable() override { return cudaGetErrorString(GpuStatus()); }

  void* Allocate(Device device, int64_t bytes) override {
    ++ThisThread().uncapturable_calls;
    void* block = AllocatorOf(device).Allocate(bytes);
    if (!block) {
      Synchronize(device);  // which brings back what this thread has freed
      block = AllocatorOf(device).Allocate(bytes);
    }
    DOPPIO_ENFORCE(block, "out of memory: could not allocate {} bytes on {}", bytes, device);
    return block;
  }

  void Free(Device device, void* memory) noexcept override {
    if (StreamSet* own = ThisThread().streams) {
      ++ThisThread().uncapturable_calls;
      own->on[device.index].freed.push_back(memory);
      own->on[device.index].busy = true;
    } else {
      WaitForStream(device);
      AllocatorOf(device).Free(memory);
    }
  }

  std::shared_ptr<void> AllocatePinned(int64_t bytes) override {
    ++ThisThread().uncapturable_calls;
    void* memory = nullptr;
    const cudaError_t status = cudaHostAlloc(&memory, bytes ? bytes : 1, cudaHostAllocPortable);
    if (status != cudaSuccess) cudaGetLastError();  // so that the next caller does not find it
    CheckCuda(status, "pinning memory");
    return {memory, [](void* freed) { cudaFreeHost(freed); }};
  }

  void Copy(void* to, Device to_device, const void* from, Device from_device,
            CopyExtent extent) override {
    const Device device = to_device.is_cpu() ? from_device : to_device;
    const bool between_gpus = !from_device.is_cpu() && from_device != device;
    if (to_device != from_device) ++ThisThread().uncapturable_calls;
    if (between_gpus) {
      ReachesPeer(device, from_device);  // without it, CUDA stages the copy on the host
      OrderAfter(device, from_device);   // the source is written
    }
    const cudaStream_t stream = UseDevice(device);
    CheckCuda(extent.rows == 1
                  ? cudaMemcpyAsync(to, from, extent.bytes, cudaMemcpyDefault, stream)
                  : cudaMemcpy2DAsync(to, extent.to_pitch, from, extent.from_pitch, extent.bytes,
                                      extent.rows, cudaMemcpyDefault, stream),
              "copying memory");
    if (between_gpus) OrderAfter(from_device, device);  // and is not reused before it is read
    to_device.is_cpu() ? Synchronize(device) : FinishUnlessInStreams(device);
  }

  void CopyStrided(const TensorIterator& iter) override {
    LaunchCopy(iter);
    FinishUnlessInStreams(iter.device());
  }

  void Fill(void* to, Device device, uint8_t byte, int64_t bytes) override {
    CheckCuda(cudaMemsetAsync(to, byte, bytes, UseDevice(device)), "filling memory");
    FinishUnlessInStreams(device);
  }

  void Synchronize(Device device) override {
    IsInStreams() ? RequireDevice(device) : void(UseDevice(device));
    CheckCuda(WaitForStream(device), "waiting for the GPU");
  }

  StreamSet* TakeStreams() override {
    const std::lock_guard lock(mutex_);
    if (idle_.empty()) {
      idle_.reserve(++stream_sets_);
      return new StreamSet(GpuCount());
    }
    StreamSet* streams = idle_.back();
    idle_.pop_back();
    return streams;
  }

  void ReturnStreams(StreamSet* streams) noexcept override {
    const std::lock_guard lock(mutex_);
    idle_.push_back(streams);
  }

  void EnterStreams(StreamSet* streams) noexcept override {
    streams->outer = ThisThread().streams;
    if (streams->outer) WaitForAll();
    ThisThread().streams = streams;
  }

  void LeaveStreams() noexcept override {
    WaitForAll();
    ThisThread().streams = ThisThread().streams->outer;
  }

  bool IsInStreams() override { return ThisThread().streams; }

  int64_t UncapturableCalls() override { return ThisThread().uncapturable_calls; }

  std::unique_ptr<CudaGraph> Capture(Device device, FunctionRef<void()> queue) override {
    const cudaStream_t stream = UseDevice(device);
    // Other threads go on allocating and waiting meanwhile.
    CheckCuda(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal),
              "capturing a graph");
    bool whole = true;
    try {
      queue();
    } catch (const std::exception&) {
      whole = false;  // the caller runs it again, and gets the error if capturing was not the cause
    }
    cudaGraph_t graph = nullptr;
    cudaGraphExec_t made = nullptr;
    whole = cudaStreamEndCapture(stream, &graph) == cudaSuccess && whole &&
            cudaGraphInstantiateWithFlags(&made, graph, 0) == cudaSuccess;
    if (graph) cudaGraphDestroy(graph);
    if (whole) return std::make_unique<CapturedGraph>(device, made);
    cudaGetLastError();
    return nullptr;
  }

 private:
  // Work on the shared stream is finished at once, so that any net may use its result.
  void FinishUnlessInStreams(Device device) {
    if (!IsInStreams()) Synchronize(device);
  }

  static void WaitForAll() noexcept {
    for (int gpu = 0; gpu < GpuCount(); ++gpu) WaitForStream(Device::Cuda(gpu));
  }

  std::mutex mutex_;
  std::vector<StreamSet*> idle_;
  size_t stream_sets_ = 0;
};

[[maybe_unused]] const bool kInstalled = (CudaBackend::Install(new Backend), true);

}  // namespace
}  // namespace doppio
