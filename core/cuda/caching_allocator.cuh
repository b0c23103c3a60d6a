#pragma once

#include <cstdint>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "doppio/core/device.h"

namespace doppio {

// Keeps the freed memory of one GPU for reuse, because cudaFree waits for the device.
class CachingAllocator {
 public:
  explicit CachingAllocator(Device device) : device_(device) {}

  // Null if the GPU is full.
  void* Allocate(int64_t bytes);
  // No queued work may still use the block.
  void Free(void* block);

 private:
  void ReleaseCached();

  Device device_;
  std::mutex mutex_;
  std::unordered_map<void*, int64_t> size_of_;
  std::unordered_map<int64_t, std::vector<void*>> cached_;
};

}  // namespace doppio
