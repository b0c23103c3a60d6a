#pragma once

#include <memory>
#include <vector>

#include "doppio/core/storage.h"
#include "doppio/core/tensor.h"

namespace doppio {

// Takes a call's inputs to each GPU in one copy through pinned memory.
//
// Inputs whose size has stayed the same the longest come first. So they keep their addresses while
// the number of ids varies, and the graphs that read them stay good.
class Uploader {
 public:
  // The last Send must have arrived.
  void Begin();
  // `slot` is the input's number. `source` must last until Send.
  void Add(size_t slot, const Tensor& source, Device device, Tensor& blob);
  // Makes each blob a view of its place on the GPU, and queues the copies.
  void Send();

 private:
  struct Slot {
    const Tensor* source = nullptr;  // null if this call does not upload it
    Tensor* blob = nullptr;
    int64_t bytes = -1;
    bool resized = false;
  };
  struct Arena {
    std::vector<size_t> order;
    std::shared_ptr<void> pinned;
    std::shared_ptr<void> on_gpu;
    int64_t capacity = 0;
  };

  void Send(Arena& arena, Device device);

  std::vector<Slot> slots_;
  std::vector<Arena> arenas_;  // by GPU
  std::vector<size_t> resized_;
};

}  // namespace doppio
