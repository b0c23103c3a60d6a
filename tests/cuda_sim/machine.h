#pragma once

#include <cuda_runtime.h>

#include <deque>
#include <functional>
#include <mutex>
#include <string>
#include <vector>

#include "doppio/utils/error.h"

namespace cuda_sim {

// For each stream, the time up to which its work is known to be complete.
using VectorClock = std::vector<uint64_t>;

}  // namespace cuda_sim

struct CUgraph_st {
  int device = 0;
  std::vector<std::function<void()>> work;
};

// A stream is a lazy queue: its work runs only when something waits for it, so a missing wait
// shows.
struct CUstream_st {
  struct Task {
    std::function<void()> work;
    cuda_sim::VectorClock host_knew;
  };

  int id = 0;
  int device = 0;
  std::deque<Task> queue;
  uint64_t queued = 0;
  uint64_t started = 0;
  cuda_sim::VectorClock clock;
  // While it captures, work goes here and not to the queue.
  CUgraph_st* capture = nullptr;
};

namespace cuda_sim {

inline constexpr int kDevices = 4;

[[noreturn]] void Abort(const std::string& message);

template <class... Args>
[[noreturn]] void Fault(fmt::format_string<const Args&...> format, const Args&... args) {
  Abort(doppio::Format(format, args...));
}

// One host thread at a time is inside the simulator.
std::unique_lock<std::recursive_mutex> Lock();

Counts& TheCounts();
// Whether this thread is capturing a graph, which forbids allocations and waits.
inline constinit thread_local bool capturing = false;
void RefuseWhileCapturing(const char* what);

CUstream_st* NewStream(int device);
// Queues work that touches no device memory.
void EnqueueMarker(CUstream_st* stream, std::function<void()> work);
// Runs the stream until `count` of its tasks have started.
void Drain(CUstream_st* stream, uint64_t count);
// Runs all of the stream, and lets the host know that it has.
void WaitOnHost(CUstream_st* stream);
void WaitOnHostForDevice(int device);
void Merge(VectorClock& into, const VectorClock& other);

}  // namespace cuda_sim
