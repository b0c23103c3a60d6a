#include "tests/cuda_sim/memory.h"

#include <sanitizer/asan_interface.h>
#include <sys/mman.h>

#include <array>
#include <cstring>
#include <map>

#include "doppio/utils/host_device.h"

namespace cuda_sim {
namespace {

constexpr size_t kArenaBytes = size_t{64} << 30;  // of addresses, which are never reused
constexpr size_t kDeviceBytes = size_t{4} << 30;
constexpr size_t kAlignment = 256;
constexpr size_t kPage = 4096;

struct Arena {
  size_t end = kAlignment;
  size_t in_use = 0;
  int opened = 0;
};

struct Memory {
  char* base = static_cast<char*>(mmap(nullptr, kDevices* kArenaBytes, PROT_NONE,
                                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  std::array<Arena, kDevices> arenas;
  std::array<std::array<bool, kDevices>, kDevices> reaches = {};
  std::map<const char*, Allocation, std::greater<>> allocations;
  std::array<Allocation*, 4> recent = {};  // a kernel works on a few
  unsigned oldest = 0;
};

Memory& TheMemory() {
  static Memory& memory = *new Memory;
  return memory;
}

void Protect(int device, int protection) {
  Memory& memory = TheMemory();
  if (mprotect(memory.base + device * kArenaBytes, memory.arenas[device].end + kPage, protection) !=
      0) {
    Fault("cannot map the memory of device {}", device);
  }
}

void Refill(Allocation& allocation, size_t usable) {
  allocation.usable = usable;
  ASAN_POISON_MEMORY_REGION(allocation.base, allocation.size);
  ASAN_UNPOISON_MEMORY_REGION(allocation.base, usable);
  std::memset(allocation.base, 0xff, usable);
}

}  // namespace

OpenDevice::OpenDevice(int device) : device_(device) {
  if (device >= 0 && TheMemory().arenas[device].opened++ == 0)
    Protect(device, PROT_READ | PROT_WRITE);
}

OpenDevice::~OpenDevice() {
  if (device_ >= 0 && --TheMemory().arenas[device_].opened == 0) Protect(device_, PROT_NONE);
}

bool OpenDevice::IsOpen(int device) { return TheMemory().arenas[device].opened > 0; }

void* AllocateOn(int device, size_t bytes) {
  Memory& memory = TheMemory();
  Arena& arena = memory.arenas[device];
  if (bytes > kDeviceBytes - arena.in_use || arena.end + bytes + 2 * kPage > kArenaBytes)
    return nullptr;
  char* base = memory.base + device * kArenaBytes + arena.end;
  const size_t fenced = doppio::RoundUp(bytes, kAlignment) + kAlignment;
  arena.end += fenced;
  arena.in_use += bytes;
  Allocation& allocation = memory.allocations[base];
  allocation.base = base;
  allocation.size = bytes;
  ASAN_POISON_MEMORY_REGION(base - kAlignment, kAlignment + fenced);
  const OpenDevice open(device);
  Refill(allocation, bytes);
  return base;
}

bool Release(void* pointer) {
  Memory& memory = TheMemory();
  const auto found = memory.allocations.find(static_cast<char*>(pointer));
  if (found == memory.allocations.end()) return false;
  Allocation& allocation = found->second;
  Refill(allocation, 0);
  const size_t lead = -reinterpret_cast<uintptr_t>(pointer) % kPage;
  if (allocation.size > lead) {
    madvise(allocation.base + lead, (allocation.size - lead) / kPage * kPage, MADV_DONTNEED);
  }
  memory.arenas[DeviceOf(pointer)].in_use -= allocation.size;
  memory.allocations.erase(found);
  memory.recent = {};
  return true;
}

int DeviceOf(const void* pointer) {
  const size_t offset =
      reinterpret_cast<uintptr_t>(pointer) - reinterpret_cast<uintptr_t>(TheMemory().base);
  return offset < kDevices * kArenaBytes ? offset / kArenaBytes : -1;
}

Allocation& AllocationOf(const void* pointer, size_t bytes) {
  Memory& memory = TheMemory();
  const char* at = static_cast<const char*>(pointer);
  const auto holds = [&](const Allocation& a) {
    return at >= a.base && at + bytes <= a.base + a.usable;
  };
  for (Allocation* allocation : memory.recent) {
    if (allocation && holds(*allocation)) return *allocation;
  }
  const auto found = memory.allocations.lower_bound(at);
  if (found == memory.allocations.end()) Fault("{}: out of bounds or freed", WhoIsRunning());
  if (!holds(found->second)) {
    Fault("{}: out of bounds or freed: {} bytes at offset {} of {}", WhoIsRunning(), bytes,
          at - found->first, found->second.usable);
  }
  return *(memory.recent[memory.oldest++ % memory.recent.size()] = &found->second);
}

void SetUsableBytes(void* allocation, size_t bytes) {
  const auto lock = Lock();
  const OpenDevice open(DeviceOf(allocation));
  Refill(TheMemory().allocations.at(static_cast<char*>(allocation)), bytes);
}

bool& Reaches(int device, int peer) { return TheMemory().reaches[device][peer]; }

void CheckArgument(CUstream_st* stream, const void* pointer) {
  if (!stream || !pointer) return;
  const auto lock = Lock();
  const int owner = DeviceOf(pointer);
  if (owner == stream->device || (owner >= 0 && Reaches(stream->device, owner))) return;
  Fault("a kernel on device {} was passed {} memory", stream->device,
        owner < 0 ? "host" : "another device's");
}

}  // namespace cuda_sim
