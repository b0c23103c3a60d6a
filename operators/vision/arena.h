#pragma once

#include <cstdint>
#include <vector>

namespace doppio::vision {

// Places buffers in one block of memory, so that those in use at the same step do not overlap.
class ArenaLayout {
 public:
  // Returns its number. Buffers are added in the order of their first steps.
  int Add(int64_t floats, int step);
  void Use(int buffer, int step);
  // Lets `heir`, which has the size of `buffer`, take its place if its first step is the other's
  // last.
  void MayInherit(int heir, int buffer);

  // Decides the offsets, and returns the block's size. Both count floats.
  int64_t Place();
  int64_t offset(int buffer) const { return buffers_[buffer].offset; }

 private:
  struct Buffer {
    int64_t floats;
    int first_step;
    int last_step;
    int inherits = -1;
    int64_t offset = 0;
  };

  std::vector<Buffer> buffers_;
};

}  // namespace doppio::vision
