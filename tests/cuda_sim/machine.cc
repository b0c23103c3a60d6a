#include "tests/cuda_sim/machine.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "tests/cuda_sim/memory.h"
#include "tests/cuda_sim/races.h"

namespace cuda_sim {
namespace {

struct Machine {
  std::recursive_mutex mutex;
  std::deque<CUstream_st> streams;
  VectorClock host_clock;
  Counts counts;
};

Machine& TheMachine() {
  static Machine& machine = *new Machine;
  return machine;
}

}  // namespace

void Abort(const std::string& message) {
  std::fprintf(stderr, "cuda_sim: %s\n", message.c_str());
  std::abort();
}

std::unique_lock<std::recursive_mutex> Lock() { return std::unique_lock(TheMachine().mutex); }

Counts& TheCounts() { return TheMachine().counts; }

Counts CountsSoFar() {
  const auto lock = Lock();
  return TheCounts();
}

void RefuseWhileCapturing(const char* what) {
  if (capturing) Fault("{} while a graph was being captured", what);
}

void Merge(VectorClock& into, const VectorClock& other) {
  into.resize(std::max(into.size(), other.size()));
  for (size_t i = 0; i < other.size(); ++i) into[i] = std::max(into[i], other[i]);
}

CUstream_st* NewStream(int device) {
  CUstream_st& stream = TheMachine().streams.emplace_back();
  stream.id = TheMachine().streams.size() - 1;
  if (stream.id >= kMaxStreams) Fault("there are more than {} streams", kMaxStreams);
  stream.device = device;
  ++TheCounts().streams;
  stream.clock.resize(stream.id + 1);
  return &stream;
}

void EnqueueMarker(CUstream_st* stream, std::function<void()> work) {
  if (!stream) Fault("work was put on the default stream");
  if (stream->capture) Fault("an event was used while a graph was being captured");
  stream->queue.push_back({std::move(work), TheMachine().host_clock});
  ++stream->queued;
}

void Enqueue(CUstream_st* stream, std::function<void()> work) {
  const auto lock = Lock();
  if (stream && stream->capture) return stream->capture->work.push_back(std::move(work));
  EnqueueMarker(stream, [stream, work = std::move(work)] {
    const int peer = PeerOf(stream->device);
    const OpenDevice open(stream->device), open_peer(Reaches(stream->device, peer) ? peer : -1);
    BeginTask(*stream);
    work();
    EndTask(*stream);
  });
}

void Drain(CUstream_st* stream, uint64_t count) {
  while (stream->started < count) {
    const CUstream_st::Task task = std::move(stream->queue.front());
    stream->queue.pop_front();
    ++stream->started;
    Merge(stream->clock, task.host_knew);
    task.work();
  }
}

void WaitOnHost(CUstream_st* stream) {
  if (!stream) Fault("the host waited for the default stream");
  RefuseWhileCapturing("the host waited");
  Drain(stream, stream->queued);
  Merge(TheMachine().host_clock, stream->clock);
}

void WaitOnHostForDevice(int device) {
  for (CUstream_st& stream : TheMachine().streams) {
    if (stream.device == device && !stream.capture) WaitOnHost(&stream);
  }
}

}  // namespace cuda_sim
