#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <source_location>

struct CUstream_st;

// The simulator's own interface, under the CUDA names of cuda_runtime.h. docs/cuda.md says what it
// checks. It aborts at the first fault, with a line that starts "cuda_sim:".
namespace cuda_sim {

// Queues host code that may touch the memory of the stream's device, as a fake library does.
void Enqueue(CUstream_st* stream, std::function<void()> work);

// Declares an access by such code, which is checked like a kernel's.
void Access(const void* pointer, size_t bytes, bool is_write);

// Makes only the first `bytes` of an allocation usable, and uninitialised, at once.
void SetUsableBytes(void* allocation, size_t bytes);

// Whether blocks, warps and lanes run last to first. DOPPIO_SIM_ORDER=reversed starts it as true.
void SetReversed(bool reversed);

// What the host has asked for so far. Work in a graph counts when it is captured, and not again.
struct Counts {
  int64_t kernels = 0;
  int64_t copies = 0;
  int64_t waits = 0;
  int64_t allocations = 0;
  int64_t captures = 0;
  int64_t replays = 0;
  int64_t streams = 0;
};
Counts CountsSoFar();

// For kernels.

void* SharedMemory();
void BlockBarrier(std::source_location where);
void WarpBarrier(unsigned mask);

enum class Exchange { kIndex, kUp, kDown, kXor, kBallot };
uint64_t WarpExchange(Exchange kind, unsigned mask, uint64_t value, int operand, int width);

// Reads or writes 4 or 8 bytes as part of an atomic operation.
uint64_t AtomicRead(const void* pointer, size_t bytes);
void AtomicWrite(void* pointer, size_t bytes, uint64_t value);

// Checks a pointer that is passed to a kernel.
void CheckArgument(CUstream_st* stream, const void* pointer);

}  // namespace cuda_sim
