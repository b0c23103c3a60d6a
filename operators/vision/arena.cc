#include "doppio/operators/vision/arena.h"

#include <algorithm>
#include <map>

#include "doppio/utils/host_device.h"

namespace doppio::vision {

int ArenaLayout::Add(int64_t floats, int step) {
  constexpr int64_t kCacheLine = 16;
  buffers_.push_back({RoundUp(std::max<int64_t>(floats, 1), kCacheLine), step, step});
  return static_cast<int>(buffers_.size()) - 1;
}

void ArenaLayout::Use(int buffer, int step) { buffers_[buffer].last_step = step; }

void ArenaLayout::MayInherit(int heir, int buffer) { buffers_[heir].inherits = buffer; }

// Each buffer takes the lowest gap that fits, so the memory that is reused is in the cache.
int64_t ArenaLayout::Place() {
  std::map<int64_t, const Buffer*> live;  // by offset
  int64_t size = 0;
  for (Buffer& buffer : buffers_) {
    std::erase_if(live, [&](const auto& at) { return at.second->last_step < buffer.first_step; });
    if (buffer.inherits >= 0 && buffers_[buffer.inherits].last_step == buffer.first_step) {
      buffer.offset = buffers_[buffer.inherits].offset;
    } else {
      for (const auto& [offset, other] : live) {
        if (buffer.offset + buffer.floats <= offset) break;
        buffer.offset = offset + other->floats;
      }
    }
    live[buffer.offset] = &buffer;
    size = std::max(size, buffer.offset + buffer.floats);
  }
  return size;
}

}  // namespace doppio::vision
