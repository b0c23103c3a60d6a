#include "doppio/core/storage.h"

#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <new>

#include "doppio/core/cuda_backend.h"
#include "doppio/utils/error.h"

namespace doppio {
namespace {

constexpr int64_t kCacheLine = 64;
constexpr int64_t kHugePage = 2 << 20;

// Linux would grant more than there is, and kill the process when it is used.
std::atomic<int64_t>& Limit() {
  static std::atomic<int64_t> limit = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  return limit;
}

std::shared_ptr<void> AllocateOnHost(int64_t bytes) {
  DOPPIO_ENFORCE(bytes <= MemoryLimit(), "out of memory: {} MiB are needed, and the limit is {}",
                 bytes >> 20, MemoryLimit() >> 20);
  const auto alignment = static_cast<std::align_val_t>(bytes >= kHugePage ? kHugePage : kCacheLine);
  void* memory = ::operator new(bytes, alignment, std::nothrow);
  DOPPIO_ENFORCE(memory, "out of memory: could not allocate {} bytes", bytes);
  if (bytes >= kHugePage) madvise(memory, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
  return {memory, [alignment](void* freed) { ::operator delete(freed, alignment); }};
}

}  // namespace

std::shared_ptr<void> Allocate(Device device, int64_t bytes) {
  if (device.is_cpu()) return AllocateOnHost(bytes);
  RequireDevice(device);
  return {CudaBackend::Get().Allocate(device, bytes),
          [device](void* freed) { CudaBackend::Get().Free(device, freed); }};
}

std::shared_ptr<void> AllocatePinned(int64_t bytes) {
  RequireDevice(Device::Cuda());
  return CudaBackend::Get().AllocatePinned(bytes);
}

int64_t MemoryLimit() { return Limit(); }
void SetMemoryLimit(int64_t bytes) { Limit() = bytes; }

void Scratch::Grow(Device device, int64_t bytes) {
  *this = {};
  memory_ = Allocate(device, bytes);
  capacity_ = bytes;
  device_ = device;
}

}  // namespace doppio
