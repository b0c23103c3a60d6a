#include "doppio/core/device.h"

#include <charconv>
#include <cstring>

#include "doppio/core/cpu/copy.h"
#include "doppio/core/cuda_backend.h"
#include "doppio/utils/error.h"
#include "doppio/utils/text.h"
#include "doppio/utils/thread_pool.h"

namespace doppio {
namespace {

constinit CudaBackend* cuda_backend = nullptr;

void CopyOnHost(char* to, const char* from, const CopyExtent& extent) {
  const bool stream = ShouldStream(extent.bytes * extent.rows);
  if (extent.rows == 1) {
    return ParallelFor(extent.bytes, GrainForBytes(1), [&](int64_t begin, int64_t end) {
      CopyRows(to + begin, from + begin, end - begin, {}, stream);
    });
  }
  ParallelFor(extent.rows, GrainForBytes(2 * extent.bytes), [&](int64_t begin, int64_t end) {
    CopyRows(to + begin * extent.to_pitch, from + begin * extent.from_pitch, extent.bytes,
             {end - begin, extent.to_pitch, extent.from_pitch}, stream);
  });
}

}  // namespace

CudaBackend& CudaBackend::Get() {
  DOPPIO_ENFORCE(cuda_backend, "this build has no CUDA; build with --config=cuda");
  return *cuda_backend;
}

void CudaBackend::Install(CudaBackend* backend) { cuda_backend = backend; }

Device Device::Parse(std::string_view text) {
  if (text == "cpu") return Cpu();
  if (text == "cuda") return Cuda();
  if (constexpr std::string_view kPrefix = "cuda:"; text.starts_with(kPrefix)) {
    uint8_t index = 0;
    const char* last = text.data() + text.size();
    const auto [end, error] = std::from_chars(text.data() + kPrefix.size(), last, index);
    if (error == std::errc() && end == last) return Cuda(index);
  }
  Fail("the device {} is not cpu, cuda or cuda:N", Quote(text));
}

std::string ToString(Device device) {
  return device.is_cpu() ? "cpu" : Format("cuda:{}", device.index);
}

int CudaDeviceCount() { return cuda_backend ? cuda_backend->DeviceCount() : 0; }

void RequireDevice(Device device) {
  if (device.is_cpu()) return;
  CudaBackend& cuda = CudaBackend::Get();
  const int count = cuda.DeviceCount();
  DOPPIO_ENFORCE(count > 0, "there is no usable GPU: {}", cuda.WhyUnavailable());
  DOPPIO_ENFORCE(device.index < count, "there is no {}: the last GPU is cuda:{}", device,
                 count - 1);
}

void CopyBytes(void* to, Device to_device, const void* from, Device from_device,
               CopyExtent extent) {
  if (extent.bytes == 0 || extent.rows == 0 || (to == from && to_device == from_device)) return;
  if (extent.to_pitch == extent.bytes && extent.from_pitch == extent.bytes) {
    extent = {.bytes = extent.bytes * extent.rows};
  }
  if (to_device.is_cpu() && from_device.is_cpu()) {
    CopyOnHost(static_cast<char*>(to), static_cast<const char*>(from), extent);
  } else {
    CudaBackend::Get().Copy(to, to_device, from, from_device, extent);
  }
}

void ZeroBytes(void* to, Device device, int64_t bytes) {
  if (bytes == 0) return;
  if (!device.is_cpu()) return CudaBackend::Get().Fill(to, device, 0, bytes);
  ParallelFor(bytes, 2 * GrainForBytes(1), [&](int64_t begin, int64_t end) {
    std::memset(static_cast<char*>(to) + begin, 0, end - begin);
  });
}

void Synchronize(Device device) {
  if (!device.is_cpu()) CudaBackend::Get().Synchronize(device);
}

}  // namespace doppio
