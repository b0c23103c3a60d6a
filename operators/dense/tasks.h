#pragma once

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstdint>

#include "doppio/core/storage.h"
#include "doppio/utils/function_ref.h"
#include "doppio/utils/host_device.h"
#include "doppio/utils/thread_pool.h"

namespace doppio {

// How many threads pay off for work that takes one thread about `cycles`.
inline int WorkersFor(double cycles) {
  constexpr double kCyclesForAWorker = 12000;
  if (cycles < 2 * kCyclesForAWorker) return 1;
  return static_cast<int>(std::min<double>(cycles / kCyclesForAWorker, NumThreads()));
}

// The division of one side of a result into nearly equal parts of whole units.
struct Cuts {
  int64_t units() const { return CeilDiv(size, unit); }
  int64_t Start(int64_t part) const {
    if (parts == 1) return part * size;
    return std::min(size, (units() / parts * part + std::min(part, units() % parts)) * unit);
  }
  int64_t Largest() const { return CeilDiv(units(), parts) * unit; }
  // Relative to a part's work, where each part costs as much as `extra` more elements.
  double CostOfACut(double extra) const {
    return (parts + 1) * least <= units() ? extra * (parts + 1) / size : INFINITY;
  }

  int64_t size;
  int64_t unit;
  int64_t least = 1;  // units in a part
  int64_t parts = 1;
};

// Calls body(task, buffer) for each task in [0, count), on the pool if `parallel` is set. `buffer`
// has `buffer_bytes` that no other task uses meanwhile. The buffers belong to the calling thread
// and not to an operator, so that successive operators find them in the cache. `body` must neither
// throw nor call this function.
inline void ForEachTask(int64_t count, bool parallel, int64_t buffer_bytes,
                        FunctionRef<void(int64_t, void*)> body) {
  thread_local Scratch scratch;
  const int64_t slots = parallel ? std::min<int64_t>(NumThreads(), count) : 1;
  const int64_t pitch = RoundUp(buffer_bytes, 128);
  char* buffers = scratch.Reserve<char>(Device::Cpu(), slots * pitch);
  if (slots == 1 || pitch == 0) {
    ParallelFor(count, slots == 1 ? count : 1, [&](int64_t begin, int64_t end) {
      for (int64_t task = begin; task < end; ++task) body(task, buffers);
    });
    return;
  }
  std::atomic_flag taken[kMaxThreads];
  ParallelFor(count, 1, [&](int64_t begin, int64_t end) {
    // Each thread starts on its own share of the tasks, and so mostly gets the same slot.
    int64_t slot = begin * slots / count;
    while (taken[slot].test_and_set(std::memory_order_acquire)) slot = (slot + 1) % slots;
    for (int64_t task = begin; task < end; ++task) body(task, buffers + slot * pitch);
    taken[slot].clear(std::memory_order_release);
  });
}

}  // namespace doppio
