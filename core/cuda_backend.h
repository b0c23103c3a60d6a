#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "doppio/core/device.h"
#include "doppio/utils/function_ref.h"

namespace doppio {

class TensorIterator;
// A stream on each GPU, for one thread at a time.
struct StreamSet;

// Work that was captured once, and is queued again with one call.
class CudaGraph {
 public:
  virtual ~CudaGraph() = default;
  // On the streams that captured it.
  virtual void Launch() = 0;
};

// All that the core needs of CUDA. core/cuda implements it, so no other code or header changes
// with --config=cuda.
class CudaBackend {
 public:
  // The backend that is linked in. Fails if there is none.
  static CudaBackend& Get();
  static void Install(CudaBackend* backend);

  virtual ~CudaBackend() = default;

  virtual int DeviceCount() = 0;
  // Why DeviceCount is 0.
  virtual std::string WhyUnavailable() = 0;

  virtual void* Allocate(Device device, int64_t bytes) = 0;
  virtual void Free(Device device, void* memory) noexcept = 0;
  virtual std::shared_ptr<void> AllocatePinned(int64_t bytes) = 0;

  virtual void Copy(void* to, Device to_device, const void* from, Device from_device,
                    CopyExtent extent) = 0;
  // Copies operand 1 to operand 0, which have one type and one GPU.
  virtual void CopyStrided(const TensorIterator& iter) = 0;
  virtual void Fill(void* to, Device device, uint8_t byte, int64_t bytes) = 0;
  virtual void Synchronize(Device device) = 0;

  // See streams.h.
  virtual StreamSet* TakeStreams() = 0;
  virtual void ReturnStreams(StreamSet* streams) noexcept = 0;
  virtual void EnterStreams(StreamSet* streams) noexcept = 0;
  virtual void LeaveStreams() noexcept = 0;
  virtual bool IsInStreams() = 0;

  // Counts this thread's calls that a graph cannot hold: allocations, waits, and copies that leave
  // the GPU.
  virtual int64_t UncapturableCalls() = 0;
  // Records the work that `queue` puts on `device`, and does not run it. Null if CUDA cannot.
  virtual std::unique_ptr<CudaGraph> Capture(Device device, FunctionRef<void()> queue) = 0;
};

}  // namespace doppio
