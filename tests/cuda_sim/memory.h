#pragma once

#include <cstddef>
#include <memory>

#include "tests/cuda_sim/races.h"

// Each device's memory is an arena that is readable only while the device works, so the host
// crashes if it touches it.
namespace cuda_sim {

struct Allocation {
  char* base = nullptr;
  size_t size = 0;
  size_t usable = 0;
  Shadow shadow;
};

// Filled with 0xFF, which is NaN as a float and -1 as an index. Null if the device is full.
void* AllocateOn(int device, size_t bytes);
// False if it is no allocation.
bool Release(void* pointer);

// -1 for host memory.
int DeviceOf(const void* pointer);
// The allocation that an access lies in. Aborts if it leaves the usable bytes.
Allocation& AllocationOf(const void* pointer, size_t bytes);

// The one device that `device` can be given access to.
constexpr int PeerOf(int device) { return device ^ 1; }
// Whether it has been.
bool& Reaches(int device, int peer);

class OpenDevice {
 public:
  explicit OpenDevice(int device);
  OpenDevice(const OpenDevice&) = delete;
  ~OpenDevice();

  static bool IsOpen(int device);

 private:
  int device_;
};

}  // namespace cuda_sim
