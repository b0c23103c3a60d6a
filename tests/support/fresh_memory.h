#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <limits>

#include "doppio/core/storage.h"

namespace doppio::test {

// How operator new behaves in tests.
struct FreshMemory {
  // The byte that new memory is filled with, if not negative.
  static inline std::atomic<int> poison = -1;
  // A larger request fails.
  static inline std::atomic<size_t> largest = std::numeric_limits<size_t>::max();
};

// Sets the limit on tensors for a scope. An allocation far above it, which evades it, fails too.
class ScopedMemoryLimit {
 public:
  explicit ScopedMemoryLimit(int64_t bytes) {
    SetMemoryLimit(bytes);
    FreshMemory::largest = 8 * bytes + (1 << 20);
  }
  ~ScopedMemoryLimit() {
    SetMemoryLimit(usual_);
    FreshMemory::largest = std::numeric_limits<size_t>::max();
  }

 private:
  int64_t usual_ = MemoryLimit();
};

}  // namespace doppio::test
