#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace doppio {

enum class DeviceType : uint8_t { kCpu, kCuda };

struct Device {
  static constexpr Device Cpu() { return {}; }
  static constexpr Device Cuda(int index = 0) {
    return {DeviceType::kCuda, static_cast<uint8_t>(index)};
  }
  // From "cpu", "cuda" or "cuda:N".
  static Device Parse(std::string_view text);

  constexpr bool is_cpu() const { return type == DeviceType::kCpu; }
  friend constexpr bool operator==(Device, Device) = default;

  DeviceType type = DeviceType::kCpu;
  uint8_t index = 0;
};

std::string ToString(Device device);

// 0 in a build without CUDA, and on a machine without a driver.
int CudaDeviceCount();

// Fails, saying why, unless this process can use `device`.
void RequireDevice(Device device);

// The calls below and all kernels are ordered by the calling thread's stream on each GPU. A running
// net has streams of its own, and waits for them when it ends; other work shares one. A call
// returns when its host memory, if any, has been read or written, and the rest may still be queued.

// `rows` runs of `bytes` each, whose starts are a pitch apart.
struct CopyExtent {
  int64_t bytes = 0;
  int64_t rows = 1;
  int64_t to_pitch = 0;
  int64_t from_pitch = 0;
};

// Does nothing if `to` is `from`.
void CopyBytes(void* to, Device to_device, const void* from, Device from_device, CopyExtent extent);
void ZeroBytes(void* to, Device device, int64_t bytes);

// Waits for the work that this thread has queued on `device`.
void Synchronize(Device device);

}  // namespace doppio
