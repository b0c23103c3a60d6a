#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "doppio/core/data_type.h"
#include "doppio/utils/function_ref.h"

namespace doppio::collective {

// The processes that mpirun has started together. One thread at a time may call it.
//
// Every exchange begins with Meet, which looks the same on the wire whatever follows. So ranks that
// are about to do different things find that out, where MPI would hang or mix up their bytes.
class World {
 public:
  using Counts = std::span<const int64_t>;  // of elements, one for each rank

  int rank() const { return rank_; }
  int size() const { return size_; }

  // Waits for all ranks, and returns the `value` of each, until the next call. Fails on every rank
  // unless all give the same `topic`. `describe` then completes "rank 1 is ...".
  virtual Counts Meet(uint64_t topic, FunctionRef<std::string()> describe, int64_t value) = 0;
  Counts Meet(std::string_view doing, int64_t value = 0);
  // Meets, and returns each rank's text.
  virtual std::vector<std::string> Share(std::string_view doing, std::string_view text) = 0;

  // These move host memory, after a Meet that has settled their sizes. The ranks' blocks follow
  // each other in a buffer.
  virtual void Allreduce(void* values, DataType dtype, int64_t count) = 0;
  virtual void Broadcast(void* values, DataType dtype, int64_t count, int root) = 0;
  virtual void Allgather(const void* from, void* to, DataType dtype, Counts counts) = 0;
  virtual void Alltoall(const void* from, Counts sent, void* to, Counts received,
                        DataType dtype) = 0;

  // Waits for all ranks, and ends MPI unless the program began it. mpirun takes a rank that exits
  // without this for a failure, and ends the others.
  virtual void Leave() = 0;

 protected:
  ~World() = default;

  int rank_ = 0;
  int size_ = 1;
};

// Loads the MPI library and starts MPI, the first time.
World& JoinWorld();
// Null before that.
World* JoinedWorld();
// Whether anything has needed the MPI library, as a net with a collective operator does.
bool IsMpiLoaded();
// The library calls this when it is loaded.
void SetWorldStarter(World& (*start)());

// Where the share of `rank` begins when `rows` are dealt out in order. The first get one more.
constexpr int64_t FirstRow(int64_t rows, int64_t rank, int64_t ranks) {
  return rows / ranks * rank + std::min(rank, rows % ranks);
}
constexpr int64_t RowsOf(int64_t rows, int64_t rank, int64_t ranks) {
  return FirstRow(rows, rank + 1, ranks) - FirstRow(rows, rank, ranks);
}

}  // namespace doppio::collective
