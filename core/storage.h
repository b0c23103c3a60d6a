#pragma once

#include <cstdint>
#include <memory>

#include "doppio/core/device.h"

namespace doppio {

// Uninitialised memory, aligned to 64 bytes or more, that is freed with its last owner. Fails if
// the device does not have that much.
std::shared_ptr<void> Allocate(Device device, int64_t bytes);

// Host memory that a GPU copies to and from at full speed. It is slow to get, so keep it.
std::shared_ptr<void> AllocatePinned(int64_t bytes);

// The most host memory that tensors and scratch buffers may hold at once in this process. By
// default it is what the machine or its container has. Mapped files do not count.
int64_t MemoryLimit();
void SetMemoryLimit(int64_t bytes);

// Working memory that an operator keeps from run to run, so that a warm run allocates nothing.
class Scratch {
 public:
  // Room for `count` elements. The contents last until a call asks for more, or another device.
  template <class T>
  T* Reserve(Device device, int64_t count) {
    const int64_t bytes = count * sizeof(T);
    if (bytes > capacity_ || device != device_) Grow(device, bytes);
    return data<T>();
  }

  // Reserves, and copies `count` elements in from the host.
  template <class T>
  T* Upload(Device device, const T* values, int64_t count) {
    T* to = Reserve<T>(device, count);
    CopyBytes(to, device, values, Device::Cpu(), {.bytes = count * int64_t{sizeof(T)}});
    return to;
  }

  template <class T>
  T* data() const {
    return static_cast<T*>(memory_.get());
  }

 private:
  void Grow(Device device, int64_t bytes);

  std::shared_ptr<void> memory_;
  int64_t capacity_ = 0;
  Device device_;
};

}  // namespace doppio
