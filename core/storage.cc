#include "doppio/core/storage.h"

#include <sys/mman.h>

#include <atomic>
#include <new>

#include "doppio/core/cuda_backend.h"
#include "doppio/utils/error.h"
#include "doppio/utils/machine.h"

namespace doppio {
namespace {

constexpr int64_t kCacheLine = 64;
constexpr int64_t kHugePage = 2 << 20;

// Linux would grant more than there is, and kill the process when it is used.
std::atomic<int64_t>& Limit() {
  static std::atomic<int64_t> limit = UsableMemory();
  return limit;
}

constinit std::atomic<int64_t> bytes_in_use = 0;

std::string Amount(int64_t bytes) {
  return bytes < 10 << 20 ? Format("{} bytes", bytes) : Format("{} MiB", bytes >> 20);
}

void Charge(int64_t bytes) {
  const int64_t limit = MemoryLimit();
  int64_t used = bytes_in_use.load(std::memory_order_relaxed);
  do {
    DOPPIO_ENFORCE(bytes >= 0 && bytes <= limit - used,
                   "out of memory: {} are needed, {} are in use, and the limit is {}",
                   Amount(bytes), Amount(used), Amount(limit));
  } while (!bytes_in_use.compare_exchange_weak(used, used + bytes, std::memory_order_relaxed));
}

std::shared_ptr<void> AllocateOnHost(int64_t bytes) {
  Charge(bytes);
  const auto alignment = static_cast<std::align_val_t>(bytes >= kHugePage ? kHugePage : kCacheLine);
  // The deleter also runs for a null pointer.
  std::shared_ptr<void> memory(::operator new(bytes, alignment, std::nothrow), [=](void* freed) {
    ::operator delete(freed, alignment);
    bytes_in_use.fetch_sub(bytes, std::memory_order_relaxed);
  });
  DOPPIO_ENFORCE(memory, "out of memory: the system refused {}", Amount(bytes));
  if (bytes >= kHugePage) madvise(memory.get(), bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
  return memory;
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
