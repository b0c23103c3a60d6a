#pragma once

#include "doppio/core/cuda_backend.h"

namespace doppio {

// A stream on each GPU, borrowed from the process's pool, so that nets run side by side.
class Streams {
 public:
  Streams() : set_(CudaBackend::Get().TakeStreams()) {}
  Streams(const Streams&) = delete;
  ~Streams() { cuda_.ReturnStreams(set_); }

  // While it lives, this thread's work on GPUs goes to the streams. It ends with a wait for them.
  class Scope {
   public:
    explicit Scope(Streams& streams) : cuda_(streams.cuda_) { cuda_.EnterStreams(streams.set_); }
    Scope(const Scope&) = delete;
    ~Scope() { cuda_.LeaveStreams(); }

    // Waits now, and fails if the work has.
    void Wait() {
      for (int gpu = 0; gpu < cuda_.DeviceCount(); ++gpu) cuda_.Synchronize(Device::Cuda(gpu));
    }

   private:
    CudaBackend& cuda_;
  };

  static bool AreEntered() { return CudaBackend::Get().IsInStreams(); }

 private:
  CudaBackend& cuda_ = CudaBackend::Get();
  StreamSet* set_;
};

}  // namespace doppio
