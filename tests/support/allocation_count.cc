// Counts allocations by replacing the global operator new, in all of its forms.

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdlib>
#include <cstring>
#include <new>

#include "doppio/tests/support/fresh_memory.h"
#include "doppio/tests/support/support.h"

namespace {

constinit std::atomic<int64_t> allocations = 0;

void* Counted(size_t size, std::align_val_t alignment = {}) noexcept {
  allocations.fetch_add(1, std::memory_order_relaxed);
  void* memory = nullptr;
  const size_t boundary = std::max(static_cast<size_t>(alignment), alignof(std::max_align_t));
  using doppio::test::FreshMemory;
  if (size > FreshMemory::largest || posix_memalign(&memory, boundary, size) != 0) return nullptr;
  if (FreshMemory::poison >= 0) std::memset(memory, FreshMemory::poison, size);
  return memory;
}

void* OrThrow(void* memory) { return memory ? memory : throw std::bad_alloc(); }

}  // namespace

int64_t doppio::test::AllocationCount() { return allocations; }

using Align = std::align_val_t;
using NoThrow = const std::nothrow_t&;

void* operator new(size_t size) { return OrThrow(Counted(size)); }
void* operator new(size_t size, Align align) { return OrThrow(Counted(size, align)); }
void* operator new(size_t size, NoThrow) noexcept { return Counted(size); }
void* operator new(size_t size, Align align, NoThrow) noexcept { return Counted(size, align); }
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t) noexcept { std::free(memory); }
void operator delete(void* memory, Align) noexcept { std::free(memory); }
void operator delete(void* memory, size_t, Align) noexcept { std::free(memory); }
